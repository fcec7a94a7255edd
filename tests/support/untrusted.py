"""Text that tries to come alive, and a reader that sees Markdown as GitHub's parser does."""

import re
from html.parser import HTMLParser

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
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "details", "summary"}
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
