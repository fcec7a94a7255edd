# Runs fairgate on the runner itself, for an agent that needs Node, another toolchain or localhost.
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
      - uses: actions/setup-node@v7
        with: {node-version: 24}
      - run: npm ci
      - uses: OWNER/fairgate/host@main

  record:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-node@v7
        with: {node-version: 24}
      - run: npm ci
      - uses: OWNER/fairgate/host@main
