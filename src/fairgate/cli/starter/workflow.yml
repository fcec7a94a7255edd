name: fairgate
on:
  pull_request:
  push:
    branches: [main]
permissions: {}
# env:  # the keys that your agent and judge need
#   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

jobs:
  gate:  # require this job in branch protection
    if: github.event_name != 'push'
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write, checks: write}
    concurrency:
      group: ${{ github.workflow }}-${{ github.ref }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: OWNER/fairgate@main
      # For `fairgate show` and `fairgate regrade`. It is off because an artifact holds whole
      # inputs and outputs, and anyone who can read the repository can download it.
      # - uses: actions/upload-artifact@v7
      #   if: ${{ !cancelled() }}
      #   with: {name: fairgate, path: .fairgate, include-hidden-files: true}

  record:  # stores each merge's results as the baseline
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: OWNER/fairgate@main
