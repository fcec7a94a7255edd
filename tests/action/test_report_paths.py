from pathlib import Path

import pytest
from support.repos import Repo

from fairgate.action.inputs import Inputs, report_paths
from fairgate.model.errors import UsageError

REPORTS = [".fairgate/a/report.json", ".fairgate/b/.fairgate/report.json"]


@pytest.mark.parametrize(
    "pattern",
    [
        None,
        "**/report.json",
        "./.fairgate/**",
        "{workspace}/.fairgate/**/*.json",
    ],
)
def test_each_report_is_found_once(tmp_path, pattern):
    others = {".fairgate/a/comment.md": "", ".fairgate/b/up": Path("../..")}
    Repo(tmp_path).write(dict.fromkeys(REPORTS, "") | others)
    inputs = Inputs(reports=pattern and pattern.format(workspace=tmp_path))
    assert report_paths(tmp_path, inputs) == [tmp_path / name for name in REPORTS]


def test_a_folder_stands_for_its_report(tmp_path):
    Repo(tmp_path).write(dict.fromkeys(REPORTS, ""))
    assert report_paths(tmp_path, Inputs(reports=".fairgate/*")) == [tmp_path / REPORTS[0]]


def test_a_malformed_glob_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"shards/\*\*\.json"):
        report_paths(tmp_path, Inputs(reports="shards/**.json"))
