# Gates a pull request, and again in the merge queue, together with those ahead of it.
name: fairgate
on:
  pull_request:
  merge_group:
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

  record:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: OWNER/fairgate@main
