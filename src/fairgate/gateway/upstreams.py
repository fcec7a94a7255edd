"""Where each client's base-URL variable leads, and the variables that send it to the gateway."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlsplit

from fairgate.model.errors import bad_setting
from fairgate.model.gateway import is_http_url
from fairgate.resources import Resources

PLACEHOLDER = "fairgate-unset-"
"""With a variable's name, stands in for a missing key, without which an SDK does not start."""

_OLLAMA_PORT = 11434


@dataclass(frozen=True, slots=True)
class _Provider:
    url: str | None
    variables: Sequence[str]
    keys: Sequence[str] = ()
    """Its keys' variables, and those that choose a login with no key."""
    prefix: str = ""
    """Some clients add this to the base URL themselves, and others expect it to be there."""
    unprefixed: tuple[str, ...] = ()
    """How the paths of those others start."""
    elsewhere: Sequence[str] = ()
    """Variables that may lead a client elsewhere, and that a base URL would override."""
    restores: Mapping[str, str] = field(default_factory=dict)
    """Turns back on what a client turns off once its base URL is not the provider's own."""


_OPENAI_PATHS = ("/chat/completions", "/completions", "/responses", "/embeddings", "/models")
PROVIDERS = {
    "openai": _Provider(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        elsewhere=("LANGSMITH_GATEWAY",),
    ),
    "anthropic": _Provider(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        (
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "ANTHROPIC_FEDERATION_RULE_ID",
            "ANTHROPIC_PROFILE",
        ),
        "/v1",
        ("/messages", "/models", "/files"),
        ("LANGSMITH_GATEWAY", "ANTHROPIC_PROFILE"),
        {"ENABLE_TOOL_SEARCH": "true"},
    ),
    "gemini": _Provider(
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
        (
            "GEMINI_API_KEY",
            "GOOGLE_API_KEY",
            "GOOGLE_GENERATIVE_AI_API_KEY",
            "GOOGLE_GENAI_USE_VERTEXAI",
        ),
        "/v1beta",
        ("/models", "/cachedContents"),
    ),
    "azure": _Provider(
        None,
        ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE", "AZURE_ENDPOINT"),
        ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_CLIENT_ID"),
    ),
    "groq": _Provider(
        "https://api.groq.com",
        ("GROQ_BASE_URL", "GROQ_API_BASE"),
        ("GROQ_API_KEY",),
        "/openai/v1",
        (*_OPENAI_PATHS, "/audio"),
    ),
    "ollama": _Provider(
        f"http://127.0.0.1:{_OLLAMA_PORT}",
        ("OLLAMA_HOST", "OLLAMA_API_BASE", "OLLAMA_BASE_URL"),
        (),
        "/v1",
        _OPENAI_PATHS,
    ),
}


@dataclass(frozen=True, slots=True)
class Upstream:
    """Where one variable leads."""

    variable: str
    url: SplitResult
    keys: Sequence[str]
    """The variables that its key may be in."""
    provider: _Provider | None = None
    is_default: bool = False
    """It is the provider's own address."""

    @property
    def origin(self) -> str:
        return f"{self.url.scheme}://{self.url.netloc.rpartition('@')[2]}"

    def target(self, path: str) -> str | None:
        """The URL for a path and query, or None if the path is not below this upstream's."""
        base = self.url.path.rstrip("/")
        rest = path.removeprefix(base)
        steps = rest.partition("?")[0].lower().replace("%2e", ".").split("/")
        if not path.startswith(base) or steps[0] or ".." in steps:
            return None
        provider = self.provider
        if provider and rest.startswith(provider.unprefixed) and not base.endswith(provider.prefix):
            rest = provider.prefix + rest
        return self.origin + base + rest


def find_upstreams(setting: Mapping[str, str | None], resources: Resources) -> list[Upstream]:
    """Raises `Ungraded` where an address is missing or is no URL."""
    upstreams: dict[str, Upstream] = {}
    for name, stated in setting.items():
        url = resources.expand(stated)
        if provider := PROVIDERS.get(name):
            for upstream in _of_provider(provider, url, resources):
                upstreams.setdefault(upstream.variable, upstream)
        else:
            address = _parse(name, url)
            upstreams[name] = Upstream(name, address, _likely_keys(name, address, resources))
    return list(upstreams.values())


def _likely_keys(variable: str, url: SplitResult, resources: Resources) -> list[str]:
    """For a variable of the user's own: the SDKs' keys, those named after the variable or the
    host, and any other that is set."""
    stem = re.sub(r"(_(API|BASE|URL|ENDPOINT|HOST))+$", "", variable)
    site = "".join((url.hostname or "").upper().split(".")[-2:-1])
    keys = [
        f"{name}_API_KEY" for name in ("OPENAI", "ANTHROPIC", stem, site) if name.isidentifier()
    ]
    return keys + [name for name in resources.environment if name.endswith("_API_KEY")]


def _of_provider(provider: _Provider, stated: str | None, resources: Resources) -> list[Upstream]:
    earlier = {
        name: _parse(name, value)
        for name in provider.variables
        if not stated and (value := resources.environment.get(name, "").strip())
    }
    # A key that is meant for one alias's address must not go to the provider by another alias.
    common = next(iter(earlier.values()), None)
    if common and provider.prefix:
        common = common._replace(path=common.path.rstrip("/").removesuffix(provider.prefix))
    first = provider.variables[0]
    for name in () if common or stated else provider.elsewhere:
        if _is_on(name, resources.environment):
            problem = f"{name} may lead the agent elsewhere, so the gateway needs {first} to be set"
            raise bad_setting(problem)
    common = common or _parse(first, stated or provider.url or resources.require(first))
    is_default = common.geturl().rstrip("/") == provider.url
    return [
        # A client that could reach a path of the user's own already adds all that it needs.
        Upstream(name, own, provider.keys, None if own.path.strip("/") else provider, is_default)
        if (own := earlier.get(name))
        else Upstream(name, common, provider.keys, provider, is_default)
        for name in provider.variables
    ]


def _is_on(variable: str, environment: Mapping[str, str]) -> bool:
    return environment.get(variable, "").strip().lower() not in ("", "0", "false", "no")


def _parse(variable: str, url: str) -> SplitResult:
    if variable == "OLLAMA_HOST" and "://" not in url:
        host, slash, path = url.partition("/")
        has_port = host.rpartition(":")[2].isdigit() and ":" in host
        url = f"http://{host}{'' if has_port else f':{_OLLAMA_PORT}'}{slash}{path}"
    if not is_http_url(url):
        problem = f"{variable} should lead to an http:// or https:// URL"
        raise bad_setting(problem)
    return urlsplit(url)


def redirections(upstreams: Sequence[Upstream], address: str) -> dict[str, str]:
    """Each variable, led to the gateway. Clients look at a URL's path, so it keeps its own."""
    return {
        each.variable: f"{address}/{number}{each.url._replace(scheme='', netloc='').geturl()}"
        for number, each in enumerate(upstreams)
    }


def client_settings(
    upstreams: Sequence[Upstream], environment: Mapping[str, str]
) -> dict[str, str]:
    """What else keeps a client working as it did without the gateway."""
    settings = {
        name: environment.get(name, value)
        for upstream in upstreams
        if upstream.provider and upstream.is_default
        for name, value in upstream.provider.restores.items()
    }
    for name in ("no_proxy", "NO_PROXY"):
        exempt = environment.get(name) or environment.get(name.swapcase(), "")
        settings[name] = exempt if exempt == "*" else f"{exempt},127.0.0.1".lstrip(",")
    return settings


def placeholder_keys(
    upstreams: Sequence[Upstream], secrets: Sequence[str], environment: Mapping[str, str]
) -> dict[str, str]:
    """A value for each missing secret, and for the upstreams' keys if none of them has one.

    An agent may choose its provider by the key that it finds, so one key is never joined by
    placeholders for the others."""
    missing = [name for name in secrets if not environment.get(name, "").strip()]
    keys = {key for upstream in upstreams for key in upstream.keys}
    if not any(_is_on(key, environment) for key in keys):
        missing += [key for key in keys if key.endswith("_API_KEY")]
    placeholders = {name: PLACEHOLDER + name for name in missing}
    if "OPENAI_API_KEY" in placeholders:
        # The Agents SDK would send its traces to OpenAI with that key.
        placeholders["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
    return placeholders
