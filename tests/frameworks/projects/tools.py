import itertools
import os
import time

from openai import AsyncOpenAI
from pydantic import BaseModel


class Order(BaseModel):
    id: str


def client():
    return AsyncOpenAI(base_url=os.environ["MODEL_URL"], api_key="unused", max_retries=0)


def lookup(id: str) -> dict:
    """Find an order."""
    return {"id": id, "state": "shipped"}


def envelope() -> dict:
    """Return a failure, without raising."""
    return {"ok": False}


def hang() -> str:
    """Outlast the deadline."""
    time.sleep(600)


_sessions = itertools.count(1)


async def customer(context):
    return {"name": context.options["name"], "session": next(_sessions)}


def crash() -> str:
    """End the worker."""
    os._exit(1)
