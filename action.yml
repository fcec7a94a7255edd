name: fairgate
description: Gate pull requests on an AI agent's evals, without blaming them for outages.
branding: {icon: check-square, color: green}

inputs:
  manifest:
    description: The manifest's path in the workspace. By default, fairgate.yml.
  github-token:
    description: The token that reads and writes baselines, the comment and the check run.
    default: ${{ github.token }}
  mode:
    description: auto, run, record, merge or publish. By default auto, which follows the event.
  key:
    description: Names this job's baseline, comment and check run. By default, from the manifest's path.
  shard:
    description: I/N, to run one of N parts. A job with `mode` set to merge joins them.
  reports:
    description: A glob of the reports to merge or publish.
  record-branches:
    description: Branches, besides the default one, whose pushes are recorded. Globs, separated by commas or spaces.
  evals-from:
    description: head or base. With base, a pull request is held to the base branch's evals.
  comment:
    description: always, changes or never. By default, as the manifest says.
  live:
    description: true replays nothing and ignores `paths`. By default, only a scheduled or manual recording does.

outputs:
  verdict:
    description: pass, fail, ungraded or skipped.
  report:
    description: The path of report.json, from the workspace.
  total:
    description: The number of cases.
  passed:
    description: How many passed.
  failed:
    description: How many failed.
  ungraded:
    description: How many could not be graded.

runs:
  using: docker
  image: Dockerfile
