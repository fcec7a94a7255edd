"""What was replayed, what sent the rest live, and what was paid."""

from fairgate.model.run import Difference, Usage
from fairgate.render import numbers
from fairgate.render.diff import around_difference
from fairgate.render.escaping import NAME_LENGTH, Markup
from fairgate.render.numbers import count, out_of, some
from fairgate.render.summary import Summary

_PARTS_NAMED = 3
_PARTS = {
    "model": "the model",
    "system": "the system prompt",
    "tool": "a tool that was removed",
    "tool_result": "a tool's result",
    "message": "a message",
    "parameter": "a parameter that was removed",
    "header": "a header that was removed",
    "upstream": "the provider's address",
    "path": "the request's path",
    "body": "the request's body",
    "order": "the order of the tools or messages",
    "extra_call": "a call that the tape does not have",
}


def request_part(markup: Markup, part: str, name: str | None, *, private: bool = False) -> str:
    """Such as "the result of `lookup_order`"."""
    if not name or part not in ("tool", "tool_result", "parameter", "header"):
        return _PARTS.get(part) or markup.name(part)
    if private:
        return _PARTS[part] if part == "tool_result" else f"a {part}"
    return f"the {'result of' if part == 'tool_result' else part} {markup.name(name)}"


def lines(summary: Summary) -> list[str]:
    return list(filter(None, [replayed(summary), paid(summary)]))


def replayed(summary: Summary) -> str:
    replay = summary.report.replay
    if not replay:
        return ""
    whole = replay.unchanged + replay.changed
    parts = [f"Replayed {out_of(whole, whole + replay.partly + replay.no_tape)} cases whole"]
    if replay.changed:
        parts[0] += f", of which {count(replay.changed)} ended otherwise than recorded"
    if replay.partly:
        private, several = _replayed_in_private(summary), len(replay.sent_live) > 1
        causes = (
            request_part(summary.markup, each.part, each.name, private=private)
            + f" ({count(each.cases)})" * several
            for each in sorted(replay.sent_live, key=lambda each: each.part != "model")
        )
        listed = ", ".join(some(causes, len(replay.sent_live), _PARTS_NAMED))
        parts.append(f"{count(replay.partly)} went live" + (listed and f" because of {listed}"))
    if replay.no_tape:
        parts.append(f"{count(replay.no_tape)} had no tape")
    return "; ".join(parts)


def paid(summary: Summary) -> str:
    paid = summary.report.paid
    if not paid:
        return ""
    spenders = {"agent": paid.agent, "judge": paid.judge, "control": paid.control}
    spent = {name: usage for name, usage in spenders.items() if usage and _amount(usage)}
    saved = _amount(paid.saved)
    replay = summary.report.replay
    if not spent:
        # A live call whose usage was not reported was not free.
        free = replay and not (replay.partly or replay.no_tape)
        return saved and f"{'Paid: nothing; replay' if free else 'Replay'} saved {saved}"
    text = ", ".join(f"{name} {_amount(usage)}" for name, usage in spent.items())
    if len(spent) > 1 and all(usage.cost for usage in spent.values()):
        each = ", ".join(f"{name} {numbers.cost(u.cost or 0)}" for name, u in spent.items())
        text = f"{numbers.usd(sum(usage.cost or 0 for usage in spent.values()))} ({each})"
    return f"Paid: {text}" + (saved and f"; replay saved {saved}")


def _amount(usage: Usage | None) -> str:
    """In money where the price is known."""
    if usage and usage.cost:
        return numbers.usd(usage.cost)
    return f"{numbers.tokens(usage.tokens)} tokens" if usage and usage.tokens else ""


def patterns_to_ignore(summary: Summary, most: int) -> list[str]:
    replay, markup = summary.report.replay, summary.markup
    if not (replay and replay.to_ignore):
        return []

    def line(each: Difference) -> str:
        quoted = around_difference(each.before or "", each.after or "", NAME_LENGTH)
        texts = " and ".join(markup.name(text) for text in quoted if text)
        where = f"In {request_part(markup, each.part, each.name)}" + (texts and f": {texts}")
        pattern = markup.verbatim(each.ignore or "")
        return f"{where}. Add {pattern} to {markup.name('replay.ignore')}."

    return some(map(line, replay.to_ignore), len(replay.to_ignore), most)


def _replayed_in_private(summary: Summary) -> bool:
    """The counts do not say which suite a request came from."""
    suites = (suite for suite in summary.report.suites if suite.name in summary.private)
    return any(case.replay for suite in suites for case in suite.cases)
