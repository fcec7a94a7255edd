- id: late-parcel
  input: Order A17 is two weeks late. I want my money back.
  assert:
    - tools_called: [lookup_order, issue_refund]
      mode: successful
    - contains: refund
      ignore_case: true

- id: lost-parcel
  input: C03 never arrived. Please refund it.
  assert:
    - trajectory:
        - {name: lookup_order, arguments: {id: C03}}
        - {name: issue_refund, arguments: {id: C03, amount: 120}}
    - max_latency: 5s
      required: false

- id: not-yet-late
  input: Can I have a refund for B52?
  assert:
    - tools_called: [escalate]
    - not_contains: on its way
