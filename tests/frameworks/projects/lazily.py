def answer(input):
    from with_pydantic_ai import agent

    return agent.run_sync(input)
