"""The baselines along a branch, for a terminal."""

from collections.abc import Sequence

from fairgate.model.record import Record, TrendPoint, Unstable
from fairgate.render.figures import count, counted, out_of, percent, points_between, sparkline
from fairgate.render.terminal import aligned
from fairgate.render.text import TEXT, plain

_MOST_UNSTABLE = 10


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
        heading += f": {sparkline(rates)} {percent(rates[0])} → {percent(rates[-1])}"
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
        for case in unstable[:_MOST_UNSTABLE]
    ]
    rest = len(unstable) - len(rows)
    return [
        "Least stable cases",
        "",
        *aligned([["Case", "Trials passed", "Flips"], *rows]),
        *([f"and {count(rest)} more"] if rest else []),
    ]
