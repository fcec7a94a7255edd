"""Users' regular expressions and JMESPath selectors, compiled once and checked early."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from fairgate.model.settings import Text

if TYPE_CHECKING:
    import regex
    from jmespath.parser import ParsedResult


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str, ignore_case: bool = False) -> "regex.Pattern[str]":
    """Compile with `regex`, whose searches, unlike those of `re`, take a timeout."""
    import regex

    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except regex.error as error:
        raise ValueError(f"is not a valid regular expression: {error}") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None


@lru_cache(maxsize=4096)
def compile_selector(expression: str) -> "ParsedResult":
    import jmespath

    try:
        return jmespath.compile(expression)
    except jmespath.exceptions.JMESPathError as error:
        reason = str(error).splitlines()[0].removesuffix(", for expression:").rstrip(":")
        raise ValueError(f"is not a valid JMESPath selector: {reason}") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None


def _valid_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


def _valid_selector(expression: str) -> str:
    compile_selector(expression)
    return expression


Pattern = Annotated[Text, AfterValidator(_valid_pattern)]
Selector = Annotated[str, AfterValidator(_valid_selector)]


def escaped(text: str) -> str:
    """`re.escape` also escapes spaces and hyphens, which makes a pattern hard to read."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
