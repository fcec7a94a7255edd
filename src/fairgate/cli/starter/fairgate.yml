version: 1

agent:
  AGENT
  GATEWAY
  BUILD
  SECRETS

suites:
  - name: smoke
    concurrency: 8
    timeout: 120s               # for each case
    # `strict` blocks on any required failure. For an agent that varies from run to run,
    # `regression` blocks only on a real drop from the base branch's baseline.
    policy: strict
    # What cannot be graded does not block. At 0.8, a merge waits until 80% of cases are graded.
    min_graded: 0
    # Inputs and outputs are quoted in pull request comments, and excerpts are kept in git notes,
    # where anyone who can read the repository can read them. `none` keeps them out of both.
    details: full
    cases:                      # or a path or glob of .yml, .json, .jsonl, .csv or .xlsx files
      - id: greeting
        input: Hello! What can you do?
        assert:
          - non_empty
          # - contains: refund
          # - tools_called: [lookup_order]
