name: fairgate on the runner
description: fairgate without the container, for agents that need the runner's tools or localhost.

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
    value: ${{ steps.fairgate.outputs.verdict }}
  report:
    description: The path of report.json, from the workspace.
    value: ${{ steps.fairgate.outputs.report }}
  total:
    description: The number of cases.
    value: ${{ steps.fairgate.outputs.total }}
  passed:
    description: How many passed.
    value: ${{ steps.fairgate.outputs.passed }}
  failed:
    description: How many failed.
    value: ${{ steps.fairgate.outputs.failed }}
  ungraded:
    description: How many could not be graded.
    value: ${{ steps.fairgate.outputs.ungraded }}

runs:
  using: composite
  steps:
    - name: Install fairgate
      id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install"

    - name: Run fairgate
      id: fairgate
      shell: bash
      env:
        FAIRGATE_GATE_PYTHON: ${{ steps.install.outputs.gate-python }}
        FAIRGATE_PYTHON: ${{ steps.install.outputs.agent-python }}
        INPUT_MANIFEST: ${{ inputs.manifest }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_KEY: ${{ inputs.key }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_REPORTS: ${{ inputs.reports }}
        INPUT_RECORD_BRANCHES: ${{ inputs.record-branches }}
        INPUT_EVALS_FROM: ${{ inputs.evals-from }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_LIVE: ${{ inputs.live }}
      # With exec, a cancellation reaches fairgate. With -I, the checkout cannot shadow a module.
      run: exec "$FAIRGATE_GATE_PYTHON" -I -m fairgate action
