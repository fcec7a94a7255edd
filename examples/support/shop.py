"""The agent's tools."""

from typing import Any

ORDERS = {
    "A17": {"status": "delayed", "days_late": 14, "price": 20},
    "B52": {"status": "on its way", "days_late": 0, "price": 65},
    "C03": {"status": "lost", "days_late": 45, "price": 120},
}


def lookup_order(id: str) -> dict[str, Any]:
    return {"ok": id in ORDERS, **ORDERS.get(id, {})}


def issue_refund(id: str, amount: int) -> dict[str, Any]:
    return {"ok": amount <= ORDERS[id]["price"]}


def escalate(reason: str) -> dict[str, Any]:
    return {"ok": True}
