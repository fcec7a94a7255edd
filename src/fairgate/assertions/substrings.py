"""Find a text or a number in an output, as a reader would."""

import re
import unicodedata
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from itertools import zip_longest

_FORMS = {
    "'": "'\u2018\u2019\u201b\u02bc\u2032\uff07",
    '"': '"\u201c\u201d\u201e\u201f\u2033\uff02',
    "-": "-\u2010\u2011\u2012\u2013\u2014\u2212",
    " ": " \u00a0\u2000-\u200a\u202f\u205f\u3000",
}
"""Each plain mark, and the typographic forms that models write in its place."""
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0e\ufe0f\ufeff"
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}

_NUMBER = re.compile(
    r"""
    (?P<minus> (?<![\w.)%-]) [-\u2212\u2013] [$€£¥₹]? )?
    (?P<digits>
        \d+ (?:\.\d+){2,}                                           # a version or an address
      | (?<![\[,\d]) [1-9]\d{0,2} (?: [,\u00a0\u2009\u202f] \d{3} )+ (?!\d) (?:\.\d+)?
      | (?: \d+ (?:\.\d+)? | (?<![\w.]) \.\d+ ) (?: [eE][-+]?\d{1,3} \b )?
    )""",
    re.VERBOSE,
)


def has_text(text: str, wanted: str) -> bool:
    """A plain mark in `wanted` also finds its typographic forms, and not the reverse."""
    if wanted in text:
        return True
    if text.isascii():
        return False
    replaced, pattern = _pattern(wanted)
    return pattern.search(unicodedata.normalize("NFC", text.translate(replaced))) is not None


@lru_cache(1024)
def _pattern(wanted: str) -> tuple[dict[int, str], re.Pattern[str]]:
    plainer = dict.fromkeys(map(ord, _INVISIBLE), "") | _LIGATURES
    replaced = {code: letters for code, letters in plainer.items() if chr(code) not in wanted}
    pieces = [
        f"[{_FORMS[piece]}]" if piece in _FORMS else re.escape(piece)
        for piece in unicodedata.normalize("NFC", wanted)
    ]
    return replaced, re.compile("".join(pieces).replace(r"\.\.\.", r"(?:\.\.\.|\u2026)"))


def has_number(text: str, wanted: float) -> bool:
    """7 is not in `17` or `7.5`, 40 is not in `-40`, and 1250 is in `$1,250.00`."""
    number = Decimal(repr(wanted).replace("_", "")) if isinstance(wanted, float) else wanted
    for found in _NUMBER.finditer(text):
        try:
            size = Decimal(re.sub(r"[,\s]", "", found["digits"]))
        except InvalidOperation:
            continue
        if (size.copy_negate() if found["minus"] else size) == number:
            return True
    return False


def lookalike(expected: str, actual: str) -> str | None:
    """The first character that differs, where a reader would take the two texts for the same."""
    if expected == actual or _plain(expected) != _plain(actual):
        return None
    at = next(at for at, (a, b) in enumerate(zip_longest(expected, actual)) if a != b)
    found, wanted = (
        _named(text[at]) if at < len(text) else "nothing" for text in (actual, expected)
    )
    return f"character {at + 1} is {found}, where {wanted} is expected"


def _plain(text: str) -> str:
    text = re.sub(f"[{_INVISIBLE}]", "", text)
    for mark, forms in _FORMS.items():
        text = re.sub(f"[{forms}]", mark, text)
    return unicodedata.normalize("NFKC", text)


def _named(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
