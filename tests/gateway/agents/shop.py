"""The tools, and the settings, that these agents share."""

import os

STREAM = os.environ.get("STREAM") == "1"
SYSTEM = "You answer for a shop."
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


def lookup_order(order: str) -> str:
    """Find an order."""
    return f"Order {order.split()[-1]} has shipped."


def issue_refund(order: str) -> str:
    """Refund an order."""
    return f"Order {order.split()[-1]} is refunded."


TOOLS = {tool.__name__: tool for tool in (lookup_order, issue_refund)}
SCHEMAS = [
    {"name": name, "description": tool.__doc__, "parameters": ORDER} for name, tool in TOOLS.items()
]
