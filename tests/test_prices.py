"""What tokens cost, by the manifest's prices and by the published ones."""

import subprocess
import sys

import pytest

from fairgate.model.run import Usage
from fairgate.prices import Price, Prices

MILLION = 10**6
SOME = Usage(100_000, 10_000)


def cost(model, usage=SOME, listed=(), **where):
    return Prices(dict(listed)).priced(model, usage, **where).cost


@pytest.mark.parametrize(
    ("model", "url", "dollars"),
    [
        ("gpt-4o-mini-2024-07-18", None, 0.021),
        ("gpt-4o-mini", "http://127.0.0.1:4000/v1/chat/completions", 0.021),
        ("openai/gpt-4o-mini", None, 0.021),
        ("models/gemini-2.0-flash", None, 0.014),
        ("text-embedding-3-small", None, 0.002),
        ("llama-3.3-70b-versatile", "https://api.groq.com/openai/v1/chat/completions", 0.0669),
    ],
)
def test_published_prices(model, url, dollars):
    assert cost(model, url=url) == pytest.approx(dollars)


def test_cached_tokens_have_prices_of_their_own():
    usage = Usage(100_000, 0, None, 50_000, 20_000, 10_000)
    # 30k plain at $3, 50k read at $0.30, 10k written for minutes at $3.75, 10k for an hour at $6.
    assert cost("claude-sonnet-4-5", usage) == pytest.approx(0.09 + 0.015 + 0.0375 + 0.06)
    listed = {"mine": Price(input=3, output=9, cache_read=0.3)}
    assert cost("mine", usage, listed) == pytest.approx(0.09 + 0.015 + 0.06)


@pytest.mark.parametrize("model", ["mine", "", None, "deepseek-r1:7b", "nobody/gpt-4o", "a/b/c"])
def test_an_unknown_price_is_not_zero(model):
    assert cost(model) is None


def test_what_was_not_counted_or_makes_no_sense_has_no_price():
    assert Prices().priced("gpt-4o", None) is None
    assert cost("gpt-4o", Usage(5, None)) is None
    assert cost("gpt-4o", Usage(5, 5, cache_read_tokens=50)) is None


def test_a_reported_cost_comes_first_and_then_the_closest_listed_price():
    rates = {"*": 1, "gpt-4*": 2, "gpt-4o": 3, "my-deployment": 4, "local": 0}
    listed = {name: Price(input=rate, output=0) for name, rate in rates.items()}
    usage = Usage(MILLION, 0)
    assert [cost(name, usage, listed) for name in ("o3", "gpt-4.1", "gpt-4o", "local")] == [
        1,
        2,
        3,
        0,
    ]
    assert cost("gpt-4.1", usage, listed, requested="my-deployment") == 4
    assert cost("gpt-4o", Usage(MILLION, 0, 0.5), listed) == 0.5


def test_the_table_is_not_loaded_until_it_is_needed():
    script = (
        "import sys; from fairgate.prices import *; Prices().priced('m', None); "
        "Prices({'m': Price(input=1, output=1)}).priced('m', Usage(1, 1)); "
        "assert 'genai_prices' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
