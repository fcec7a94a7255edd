"""Bounded retries of calls to GitHub. PyGithub's own would repeat a POST ten times at once."""

import time
from collections.abc import Callable
from typing import TypeVar

from github import GithubException, RateLimitExceededException

from fairgate.action.posts import Undelivered

T = TypeVar("T")

ATTEMPTS = 4
PATIENCE_SECONDS = 120.0
_FIRST_PAUSE = 0.5
_RATE_LIMIT_PAUSE = 60.0


class Refused(Undelivered):
    """Asking again would get the same answer."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(f"GitHub answered {status} ({reason})")
        self.status = status
        self.reason = reason


class Retries:
    """One allowance of time for all of a run's calls, since a rate limit applies to them all."""

    def __init__(
        self,
        sleep: Callable[[float], None] = time.sleep,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._sleep = sleep
        self._clock = clock
        self._deadline = clock() + PATIENCE_SECONDS
        self._not_before = 0.0
        self._problem = ""

    def call(self, attempt: Callable[[], T]) -> T:
        """`attempt` must be safe to repeat, even where its last write landed unanswered."""
        for number in range(ATTEMPTS):
            if (wait := self._not_before - self._clock()) > 0:
                if self._not_before > self._deadline:
                    raise Undelivered(f"{self._problem}, and there is no time to wait {wait:.0f} s")
                self._sleep(wait)
            try:
                return attempt()
            except GithubException as error:
                self._problem = f"GitHub answered {error.status} ({_reason(error)})"
                asked = self._pause_asked(error)
                if asked is None and error.status < 500:
                    raise Refused(error.status, _reason(error)) from None
            except OSError as error:
                # Every error of `requests` is one. Its text can quote the token's header.
                self._problem = f"GitHub could not be reached ({type(error).__name__})"
                asked = None
            except Exception as error:
                # PyGithub trusts a reply's shape, and a proxy's own page can come with a 200.
                self._problem = f"GitHub's reply could not be read ({type(error).__name__})"
                asked = None
            backoff = _FIRST_PAUSE * 2**number if number + 1 < ATTEMPTS else 0
            self._not_before = self._clock() + (backoff if asked is None else asked)
        raise Undelivered(f"{self._problem} at the last of {ATTEMPTS} tries")

    def _pause_asked(self, error: GithubException) -> float | None:
        """The seconds that GitHub's rules for rate limits ask us to wait, if any."""
        headers = error.headers or {}
        if headers.get("retry-after", "").isdecimal():
            return float(headers["retry-after"])
        # The limit on new comments is answered as if the comment were invalid.
        if "submitted too quickly" in _reason(error):
            return _RATE_LIMIT_PAUSE
        if error.status not in (403, 429):
            return None
        reset = headers.get("x-ratelimit-reset", "")
        if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            return max(1.0, float(reset) - self._clock())
        limited = error.status == 429 or isinstance(error, RateLimitExceededException)
        return _RATE_LIMIT_PAUSE if limited else None


def _reason(error: GithubException) -> str:
    data = error.data if isinstance(error.data, dict) else {}
    details = map(_detail, data.get("errors") or ())
    return ": ".join(filter(None, [data.get("message"), *details])) or "with no message"


def _detail(error: object) -> str:
    """Only `code` is sure to be there, and some routes list plain strings."""
    if not isinstance(error, dict):
        return str(error)
    return str(error.get("message") or f"{error.get('field', 'it')} is {error.get('code')}")
