version: 1
agent: {python: "agent:answer"}
suites:
  - name: s
    cases:
      - id: numbers
        input: late
        expected: 7
        assert: [contains, {contains: [7, 3.10]}, {not_contains: 40}, {regex: '\d days'}]
      - id: tools
        input: {order: A17}
        options: {tone: calm}
        assert:
          - tools_called: lookup_order
          - tools_forbidden: [delete_account]
          - trajectory: [{name: lookup_order, arguments: {id: A17}}]
          - max_latency: 1m
      - id: scored
        input: short
        conversation: {turns: [thanks]}
        assert: [{python: "scorers:short"}]
      - id: raises
        input: boom
        assert: [non_empty]
  - name: table
    cases: rows.csv
    assert: [contains]
