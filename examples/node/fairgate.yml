version: 1

agent:
  name: parcels
  command: [node, agent.mjs]
  persistent: true

suites:
  - name: tracking
    concurrency: 2
    cases:
      - id: on-its-way
        input: Where is A17?
        session: one-customer
        assert:
          - contains: in transit
          - tools_called: [track_parcel]
            mode: successful
      - id: follow-up
        input: Has it arrived yet?
        session: one-customer
        assert:
          - contains: A17
      - id: unknown-parcel
        input: Where is Z99?
        assert:
          - contains: cannot find
      - id: no-parcel-named
        input: Has it arrived yet?
        assert:
          - contains: Which parcel
          - tools_forbidden: [track_parcel]
