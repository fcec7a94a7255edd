version: 1

agent:
  python: agent:answer
  gateway: openai

suites:
  - name: refunds
    policy: regression
    concurrency: 4
    cases:
      - id: late-parcel
        input: Order A17 is two weeks late. I want my money back.
        assert:
          - tools_called: [lookup_order, issue_refund]
      - id: lost-parcel
        input: Order C31 never came.
        assert:
          - contains: refund
      - id: slightly-late
        input: Order B20 is a bit late. Can I have a refund?
        assert:
          - tools_forbidden: issue_refund
