"""HTTP requests to the endpoints that a manifest names."""

from fairgate.resources import Resources


async def is_up(url: str, resources: Resources) -> bool:
    """Whether a server answers at `url`, whose `${NAME}`s are already filled in."""
    from fairgate.net.endpoint import Endpoint

    key = ("is_up", url)
    return await resources.shared(key, lambda: Endpoint(url, {}, resources, "the server")).is_up()
