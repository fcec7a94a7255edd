import os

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


def crash() -> str:
    """End the worker."""
    os._exit(1)
