"""HTTP. This module has what a manifest needs, and imports no HTTP library."""

import re
from typing import Annotated

from pydantic import AfterValidator

from fairgate.model.gateway import is_http_url
from fairgate.model.settings import Text
from fairgate.resources import Resources

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SET_BY_THE_CLIENT = ("content-length", "transfer-encoding")


def _url(text: str) -> str:
    if "${" not in text and not is_http_url(text):
        raise ValueError("should be a URL that starts with http:// or https://")
    return text


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _SET_BY_THE_CLIENT:
            raise ValueError(f"cannot set a header named `{name}`")
    return headers


Url = Annotated[str, AfterValidator(_url)]
Headers = Annotated[dict[str, Text], AfterValidator(_headers)]


async def is_up(url: str, resources: Resources) -> bool:
    """Whether a server answers at `url`, whose `${NAME}`s are already filled in."""
    from fairgate.net.endpoint import Endpoint

    key = ("is_up", url)
    return await resources.shared(key, lambda: Endpoint(url, {}, resources, "the server")).is_up()
