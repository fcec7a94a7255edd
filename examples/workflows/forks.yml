# Gates every pull request, and keeps the report for forks-publish.yml. Copy both files.
name: fairgate
on:
  pull_request:
  push:
    branches: [main]
permissions: {}
concurrency:  # only a pull request's runs replace one another
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  gate:
    if: github.event_name != 'push'
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write, checks: write}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: OWNER/fairgate@main
      - uses: actions/upload-artifact@v7
        # It holds the inputs and outputs of each suite that lacks `details: none`, so only runs
        # that cannot comment upload it.
        if: >-
          !cancelled() && (github.event.pull_request.head.repo.full_name != github.repository
          || github.event.pull_request.user.login == 'dependabot[bot]')
        with:
          name: fairgate-report
          path: .fairgate/report.json
          include-hidden-files: true
          overwrite: true
          retention-days: 7

  record:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: OWNER/fairgate@main
