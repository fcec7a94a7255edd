# One job for each agent. Each manifest has its own baseline, comment and check run.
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
    strategy:
      fail-fast: false
      matrix:
        agent: [support, billing]
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: OWNER/fairgate@main
        with:
          manifest: agents/${{ matrix.agent }}/fairgate.yml

  record:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions: {contents: write}
    strategy:
      fail-fast: false
      matrix:
        agent: [support, billing]
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: OWNER/fairgate@main
        with:
          manifest: agents/${{ matrix.agent }}/fairgate.yml
