"""Tell from a project's dependencies which providers its `gateway` should name."""

import re
from contextlib import suppress
from pathlib import Path

_FILES = ("pyproject.toml", "requirements*.txt", "setup.cfg", "Pipfile", "package.json", "go.mod")
# Only clients that read a base-URL variable. The AI SDK's for Google and Groq do not.
_CLIENTS = {
    "openai": "openai openai-agents langchain-openai llama-index-llms-openai openai-go",
    "anthropic": "anthropic langchain-anthropic claude-agent-sdk @anthropic-ai/sdk"
    " anthropic-sdk-go",
    "gemini": "google-genai google-adk langchain-google-genai @google/genai",
    "groq": "groq groq-sdk langchain-groq",
    "ollama": "ollama langchain-ollama",
}
_SCOPED = re.compile(r"@(?:ai-sdk|langchain)/(openai|anthropic)|@(openai)/agents")
_ANY_PROVIDER = frozenset({"litellm", "pydantic-ai", "pydantic-ai-slim", "crewai", "smolagents"})


def suggest_gateway(folder: Path) -> list[str]:
    """Empty where no client that the gateway can redirect is listed."""
    names: set[str] = set()
    for file in (file for pattern in _FILES for file in folder.glob(pattern)):
        with suppress(OSError):
            text = file.read_bytes().replace(b"\0", b"").decode(errors="replace").lower()
            for name in re.findall(r"[@\w][\w./-]*", re.sub(r"#.*", "", text), re.ASCII):
                names.add(name.replace("_", "-"))
                if scoped := _SCOPED.fullmatch(name):
                    names.add(scoped[1] or scoped[2])
                elif name.startswith("github.com/") and name.count("/") >= 2:
                    names.add(name.split("/")[2])
    found = [name for name, clients in _CLIENTS.items() if names.intersection(clients.split())]
    # A provider that is named and never called costs nothing.
    return found or (["openai", "anthropic", "gemini"] if names & _ANY_PROVIDER else [])
