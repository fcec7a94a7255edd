# Gates the example agents with the two actions as they are in this commit.
name: example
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
      - uses: ./
        with:
          manifest: examples/support/fairgate.yml
      - uses: ./host
        if: ${{ !cancelled() }}
        with:
          manifest: examples/node/fairgate.yml

  record:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: ./
        with:
          manifest: examples/support/fairgate.yml
      - uses: ./host
        if: ${{ !cancelled() }}
        with:
          manifest: examples/node/fairgate.yml
