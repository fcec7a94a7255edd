import re
from dataclasses import replace

from support.results import gate
from support.scenarios import RUN, SCENARIOS, escalates, history, outage, run, suite_of

from fairgate import render
from fairgate.model.report import Selection


def test_colour_adds_nothing_but_colour():
    report = SCENARIOS["one_regression"]()
    coloured = render.terminal_summary(report, color=True)
    assert coloured.startswith("\x1b[31mFAIL")
    assert re.sub(r"\x1b\[\d+m", "", coloured) == render.terminal_summary(report)


def test_a_case_in_full_has_every_trial_the_conversation_and_the_log():
    suite = suite_of("s", 1, details="none")
    talked = run(messages=[{"role": "user", "content": "Hello"}], log="retrying\n")
    suite.cases[0].trials = [talked, outage()]
    text = render.case_in_full(*next(gate(suite, **RUN).cases()))
    for part in ("Trial 1: pass", "user: Hello", "log\n  retrying", "Trial 2: ungraded", "429"):
        assert part in text


def test_the_summary_leaves_a_named_case_to_be_shown_in_full():
    suite = suite_of("s", 1, {"a": escalates()})
    text = render.terminal_summary(gate(suite, selection=Selection(cases=["s/a"]), **RUN))
    assert "Graded 1 of 1 selected" in text
    assert text.endswith("was never called\n\nPaid: agent 2.4k tokens")


def test_a_progress_line_says_why():
    lines = [render.progress_line("s", "a\nb", trial) for trial in (run(), escalates(), outage())]
    assert lines == [
        "pass     s/a ↵ b (1.8 s)",
        "fail     s/a ↵ b (1.8 s): tools_called",
        "ungraded s/a ↵ b: a service was unavailable",
    ]


def test_a_history_with_little_in_it():
    assert render.history([], [], "main").startswith("No baseline is recorded on main yet.")
    text = render.history([replace(history()[0], commit="f" * 40)], [], None)
    assert re.search(r"fffffff .* – +none", text)
    assert text.endswith("No case both passed and failed.")
