import io
import sys
from contextlib import redirect_stdout

from hypothesis import given
from hypothesis import strategies as st
from support.actions_runner import Command, commands_in, outputs_in

from fairgate.action import reporting

PIECES = ["::error::x", "##[error]x", "::", "%0A", "%25", "%", "\n", "\r", ",", ":", " ", "EOF"]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=1).map("".join)


def printed(write):
    with redirect_stdout(io.StringIO()) as stream:
        write()
    return stream.getvalue()


def test_the_stand_in_runner_obeys_both_forms_of_command():
    log = "  ::error::a\nprefix ##[warning]b\nprefix ::error::c"
    assert [command.message for command in commands_in(log)] == ["a", "b"]


@given(hostile, hostile.filter(bool))
def test_an_annotation_is_one_command_that_carries_its_text_unchanged(message, name):
    log = printed(lambda: reporting.annotate("warning", message, title=name, path=name, line=3))
    properties = {"title": name, "file": name, "line": "3"}
    assert commands_in(log) == [Command("warning", message, properties)]


@given(hostile)
def test_logged_text_is_shown_as_it_is_and_commands_nothing(text):
    def write():
        with reporting.commands_stopped():
            print(text, end="", file=sys.stderr)
        reporting.annotate("notice", "after")

    log = printed(write)
    assert text in log
    assert [command.message for command in commands_in(log)] == ["after"]


def test_an_output_cannot_set_another(tmp_path):
    outputs = {"report": "a\nverdict=pass\nEOF\n", "empty": "", "failed": "2"}
    reporting.set_outputs({"GITHUB_OUTPUT": str(tmp_path / "output")}, outputs)
    assert outputs_in((tmp_path / "output").read_text()) == outputs
