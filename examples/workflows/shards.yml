# Splits the cases over four jobs, then joins their reports to gate or to record.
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
  shard:
    runs-on: ubuntu-latest
    permissions: {contents: read}
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: OWNER/fairgate@main
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
      - uses: actions/upload-artifact@v7
        with:
          name: fairgate-shard-${{ matrix.shard }}
          path: |
            .fairgate/report.json
            .fairgate/tapes/
          include-hidden-files: true
          overwrite: true
          retention-days: 7

  gate:
    needs: shard
    # Without always(), a failed or cancelled shard would skip this job, and a skipped job passes.
    if: always() && github.event_name != 'push'
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write, checks: write}
    steps:
      - name: Do not pass a cancelled run
        if: needs.shard.result == 'cancelled'
        run: exit 1
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v8
        with:
          pattern: fairgate-shard-*
          path: ${{ runner.temp }}/shards
      - uses: OWNER/fairgate@main
        with:
          mode: merge
          reports: ${{ runner.temp }}/shards/**/report.json

  record:
    needs: shard
    if: ${{ !cancelled() && github.event_name == 'push' }}
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v8
        with:
          pattern: fairgate-shard-*
          path: ${{ runner.temp }}/shards
      - uses: OWNER/fairgate@main
        with:
          mode: merge
          reports: ${{ runner.temp }}/shards/**/report.json
