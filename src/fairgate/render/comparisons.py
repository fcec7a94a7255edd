"""Several runs side by side, as `fairgate compare` and `fairgate history` print them."""

from collections import Counter
from collections.abc import Sequence

from fairgate.model.record import Record, TrendPoint, Unstable
from fairgate.model.report import CaseResult, Matchup
from fairgate.render import numbers
from fairgate.render.escaping import TEXT, one_line, plain
from fairgate.render.lines import Line, aligned, joined
from fairgate.render.numbers import count, counted, out_of, percent, points_between, sparkline

_MOST_CASES = 10


def matchups(pairs: Sequence[Matchup], name_a: str, name_b: str) -> str:
    wins = Counter(pair.winner for pair in pairs)
    lines: list[Line] = [
        f"A wins {count(wins['a'])}, B wins {count(wins['b'])}, {counted(wins['tie'], 'tie')}, "
        f"{count(wins[None])} not comparable",
        f"A is {one_line(name_a)}",
        f"B is {one_line(name_b)}",
    ]
    winners = {"a": "A", "b": "B", "tie": "tie", None: "–"}
    rows = [
        [
            TEXT.name(f"{pair.suite}/{pair.case_id}"),
            *map(_side, (pair.a, pair.b)),
            winners[pair.winner],
            one_line(pair.reason),
        ]
        for pair in sorted(pairs, key=lambda pair: list(winners).index(pair.winner))
    ]
    return joined([*lines, "", *aligned([["Case", "A", "B", "Winner", "Why"], *rows])], False)


def _side(case: CaseResult | None) -> str:
    if not case:
        return "absent"
    return case.outcome + ("" if case.score is None else f" {numbers.score(case.score)}")


def history(records: Sequence[Record], unstable: Sequence[Unstable], branch: str | None) -> str:
    """Records come newest first, and cases least stable first."""
    where = TEXT.name(branch) if branch else "this branch"
    if not records:
        return plain(f"No baseline is recorded on {where} yet. `fairgate record` makes one.")
    return plain("\n".join([*_pass_rates(records, where), "", *_least_stable(unstable)]))


def _pass_rates(records: Sequence[Record], where: str) -> list[str]:
    own = [_own_point(record) for record in records]
    rates = [point.pass_rate for point in reversed(own) if point]
    heading = f"Pass rate on {where}, over {counted(len(records), 'baseline')}"
    if len(rates) > 1:
        heading += f": {sparkline(rates)} {numbers.trend_in_words(rates)}"
    rows = [["Commit", "Recorded (UTC)", "Pass rate", "Change", "Graded"]]
    for record, point, before in zip(records, own, [*own[1:], None], strict=True):
        moved = points_between(before.pass_rate, point.pass_rate) if point and before else "0"
        rows.append(
            [
                TEXT.name(record.commit[:7]),
                f"{record.recorded_at:%Y-%m-%d %H:%M}",
                percent(point.pass_rate) if point else "–",
                "" if moved == "0" else moved,
                out_of(point.graded, point.total) if point else "none",
            ]
        )
    return [heading, "", *aligned(rows)]


def _own_point(record: Record) -> TrendPoint | None:
    return next((each for each in record.trend[-1:] if each.commit == record.commit), None)


def _least_stable(unstable: Sequence[Unstable]) -> list[str]:
    if not unstable:
        return ["No case both passed and failed."]
    rows = [
        [
            TEXT.name(f"{case.suite}/{case.case_id}"),
            out_of(case.passes, case.trials),
            count(case.flips),
        ]
        for case in unstable[:_MOST_CASES]
    ]
    rest = len(unstable) - len(rows)
    return [
        "Least stable cases",
        "",
        *aligned([["Case", "Trials passed", "Flips"], *rows]),
        *([f"and {count(rest)} more"] if rest else []),
    ]
