"""Text that tries to come alive, and a reader that sees Markdown as GitHub's parser does."""

import random
import re
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from datetime import UTC, date, datetime
from functools import cache
from html.parser import HTMLParser
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import cmarkgfm
from cmarkgfm.cmark import Options
from hypothesis import strategies as st

TRICKS = [
    *("`", "``", "```", "~~~", "`" * 300, "|", "\\", "\\|", " ", "\t", "\n", "\n\n", "\r", "\r\n"),
    *("</details>", "</summary>", "<!--", "-->", "<img src=x>", "<script>", "</script>", "]]>"),
    *("@team", "@org/team", "#12", "GH-12", "o/r#12", "deadbeef1", ":smile:", "$x$", "&#64;a"),
    *("[a](http://evil.test)", "![a](b)", "[a]: b", "[^1]", "<http://evil.test>", "(", ")"),
    *("http://evil.test", "www.evil.test", "www.", "a@evil.test", "mailto:a@evil.test"),
    *("# ", "> ", "- ", "1. ", "1)", "[x] ", "===", "---", "**a**", "_a_", "~a~", "[!TIP]"),
    *("::error::x", "##[error]x", "\x1b[31m", "\x00", "\x85", "\u2028", "\u202e", "\xa0"),
    *("{{ 7 * 7 }}", "word", "語", "😀", "…", "'", '"', "/", "..", "-"),
]

hostile_text = st.lists(st.sampled_from(TRICKS) | st.text(max_size=3), max_size=8).map("".join)

OUR_TAGS = {"h3", "h4", "p", "br", "strong", "code", "pre", "ul", "li", "blockquote", "a", "sub"}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "details", "summary", "hr"}
# What GitHub acts on after parsing, wherever it is outside code.
_ALIVE = re.compile(r"@\w|#\d|GH-\d|:\w+:|\$|[`<|]|\b[0-9a-f]{7,}\b|www\.|://")


class Rendered(HTMLParser):
    """Markdown as cmark-gfm renders it, with raw HTML let through."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.links, self.rows, self.open = set(), [], [], []
        self.text = self.prose = ""
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE))
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.open.append(tag)
        if tag == "a":
            self.links.append(dict(attrs)["href"])
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("th", "td"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_comment(self, data):
        self.tags.add("!--")

    def handle_data(self, data):
        self.text += data
        self.prose += " " if "code" in self.open else data
        if {"th", "td"} & set(self.open):
            self.rows[-1][-1] += data

    def assert_inert(self, own_links="https://github.test/acme/shop/"):
        assert not self.open
        assert self.tags <= OUR_TAGS
        assert [link for link in self.links if not link.startswith(own_links)] == []
        assert _ALIVE.findall(self.prose) == []


_NUMBERS = [0, 1, 1, 2, 3, 8, -1, 2**31, 10**30, 10**400]
_FRACTIONS = [0.0, 0.5, 1.0, -1.0, 1e-320, 1e308, float("inf"), float("nan")]
_TIMES = [datetime.min, datetime.max.replace(tzinfo=UTC), datetime(2027, 1, 1, tzinfo=UTC)]
_hints = cache(get_type_hints)


class Forger:
    """Makes whatever a report's types allow, since a fork can send any of it."""

    def __init__(self, seed):
        self.dice = random.Random(seed)

    def text(self):
        pieces = [*self.dice.choices(TRICKS, k=4), chr(self.dice.randrange(0x3000)), " "]
        text = "".join(self.dice.sample(pieces, self.dice.randint(0, 6)))
        return text * self.dice.choice([1] * 15 + [200])

    def json(self, depth=2):
        keys = ["expected", "actual", "missing", "unexpected", "name", "arguments", "role"]
        shape = self.dice.randrange(6 if depth else 4)
        if shape == 5:
            return {key: self.json(depth - 1) for key in [self.text(), *self.dice.sample(keys, 3)]}
        if shape == 4:
            return [self.json(depth - 1) for _ in range(2)]
        return self.text() if shape else self.dice.choice([None, True, *_NUMBERS, *_FRACTIONS])

    def make(self, kind):
        origin, parts, choose = get_origin(kind), get_args(kind), self.dice.choice
        if is_dataclass(kind):
            return kind(**{name: self.make(hint) for name, hint in _hints(kind).items()})
        if origin is Literal:
            return choose(parts)
        if origin in (Union, UnionType):
            return self.make(choose(parts))
        if origin is Mapping:
            return {self.make(parts[0]): self.make(parts[1]) for _ in range(choose([0, 2]))}
        if origin:
            return [self.make(parts[0]) for _ in range(choose([0, 1, 2, 2]))]
        if kind in (str, Any):
            return self.text() if kind is str else self.json()
        simple = {int: _NUMBERS, float: _FRACTIONS, bool: [True, False], datetime: _TIMES}
        simple[date] = [date.min, date.max, date(2027, 1, 18)]
        return choose(simple.get(kind, [None]))

    def tamper(self, value, kind):
        """A real report with most of its text replaced, and a few of its other values."""
        if is_dataclass(value):
            hints = _hints(type(value)).items()
            return replace(value, **{n: self.tamper(getattr(value, n), hint) for n, hint in hints})
        if value and isinstance(value, list | tuple) and kind is not Any:
            return [self.tamper(each, _item(kind)) for each in value[:5]]
        is_text = kind in (str, str | None, Any)
        return self.make(kind) if self.dice.random() < (0.7 if is_text else 0.04) else value


def _item(kind):
    first = get_args(kind)[0]
    return _item(first) if get_origin(kind) in (Union, UnionType) else first
