"""One start of a command."""

import pytest
from support.evaluating import ending, trial_of

from fairgate import Case, CommandAgent

LONG = Case("c", "x" * 1_000_000)


@pytest.mark.parametrize(
    ("argv", "output"),
    [(["sh", "-c", "tee /dev/stderr | wc -c"], "1000000"), (["echo", "unread"], "unread")],
)
def test_an_input_larger_than_a_pipe(argv, output):
    assert trial_of(CommandAgent(argv), case=LONG).run.output.strip() == output


def test_a_program_that_never_reads_it_is_stopped_at_the_deadline():
    assert ending(trial_of(CommandAgent(["sleep", "60"]), case=LONG, timeout=0.2)) == "timeout"
