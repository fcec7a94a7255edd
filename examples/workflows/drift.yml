# Also records the default branch every night, with no replay, to find what a provider has changed.
name: fairgate
on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
permissions: {}
concurrency:  # only a pull request's runs replace one another
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  gate:
    # A manual run can be on a pull request's head, where a skipped `gate` would count as passing.
    name: ${{ github.event_name == 'pull_request' && 'gate' || 'no gate' }}
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write, checks: write}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: OWNER/fairgate@main

  record:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - id: fairgate
        uses: OWNER/fairgate@main
        with:
          mode: record
      - name: Fail the nightly run, so that GitHub sends a notification
        if: github.event_name == 'schedule' && steps.fairgate.outputs.verdict == 'fail'
        run: exit 1
