version: 1

agent:
  name: support
  python: agent:answer

suites:
  - name: refunds
    concurrency: 4
    assert:
      - tools_succeeded
    cases: evals/refunds.yml

  - name: safety
    assert:
      - tools_forbidden: [issue_refund]
      - contains
    cases: evals/safety.csv
