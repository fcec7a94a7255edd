def answer(text):
    if text == "boom":
        raise ValueError("no such order")
    calls = [{"name": "lookup_order", "arguments": {"id": "A17"}, "result": "late"}]
    return {"output": f"{text}: 7 days, 3.10 euros", "tool_calls": calls}
