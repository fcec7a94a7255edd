# Comments on pull requests from forks and Dependabot, whose own runs cannot. Goes with forks.yml.
name: fairgate-publish
# This trigger has a token that can write. Never add a checkout, or run what the artifact holds.
on:  # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [fairgate]
    types: [completed]
permissions: {}

jobs:
  publish:
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-latest
    permissions: {actions: read, pull-requests: write, checks: write}
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: fairgate-report*
          path: ${{ runner.temp }}/reports
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: OWNER/fairgate@main
        with:
          mode: publish
          reports: ${{ runner.temp }}/reports/**/report.json
