# Keeps baselines for release branches too, and records one on request.
name: fairgate
on:
  pull_request:
  push:
    branches: [main, release/**]
  workflow_dispatch:
permissions: {}
concurrency:  # only a pull request's runs replace one another
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  gate:
    # A release branch can be a pull request's head, where a skipped `gate` would count as passing.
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
      - uses: OWNER/fairgate@main
        with:
          mode: record
          record-branches: release/**
