"""Which providers `init` names, from a project's dependencies."""

import pytest

from fairgate.gateway.detection import suggest_gateway


@pytest.mark.parametrize(
    ("name", "text", "providers"),
    [
        ("requirements.txt", "OpenAI==3.1\r\nrequests\r\n", ["openai"]),
        ("requirements-dev.txt", "# openai\nlangchain_anthropic>=1", ["anthropic"]),
        ("pyproject.toml", 'dependencies = ["pydantic-ai-slim[openai]"]', ["openai"]),
        ("pyproject.toml", 'dependencies = ["google-genai>=1", "groq"]', ["gemini", "groq"]),
        ("pyproject.toml", 'dependencies = ["litellm"]', ["openai", "anthropic", "gemini"]),
        ("package.json", '{"dependencies": {"@ai-sdk/anthropic": "^4"}}', ["anthropic"]),
        ("package.json", '{"dependencies": {"@ai-sdk/google": "^4"}}', []),
        ("go.mod", "require github.com/openai/openai-go/v3 v3.1.0", ["openai"]),
        ("requirements.txt", "openai-whisper\nflask", []),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_providers_follow_from_the_listed_clients(tmp_path, name, text, providers, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert suggest_gateway(tmp_path) == providers
