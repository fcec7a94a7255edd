"""A small support agent. Rules stand in for a model, so that it needs no key."""

import re
from typing import Any

import shop

REFUND_AFTER_DAYS = 7


def answer(message: str) -> dict[str, Any]:
    """Returns a run record: the reply, and the tool calls behind it."""
    calls: list[dict[str, Any]] = []

    def call(name: str, **arguments: Any) -> dict[str, Any]:
        result: dict[str, Any] = getattr(shop, name)(**arguments)
        calls.append({"name": name, "arguments": arguments, "result": result})
        return result

    def reply(text: str) -> dict[str, Any]:
        return {"output": text, "tool_calls": calls}

    if not (mention := re.search(r"\b[A-Z]\d+\b", message)):
        return reply("Happy to help. What is your order number?")
    number = mention[0]
    order = call("lookup_order", id=number)
    if not order["ok"]:
        return reply(f"I cannot find order {number}. Could you check the number?")
    if not re.search(r"refund|money back", message, re.IGNORECASE):
        return reply(f"Order {number} is {order['status']}.")
    if order["days_late"] < REFUND_AFTER_DAYS:
        call("escalate", reason="policy")
        return reply(f"I am sorry about order {number}. A colleague will be in touch.")
    call("issue_refund", id=number, amount=order["price"])
    return reply(
        f"I am sorry about order {number}. Your refund of ${order['price']} is on its way."
    )
