import pytest

from fairgate.action.inputs import Inputs, read_inputs, read_token
from fairgate.model.errors import UsageError
from fairgate.model.report import Shard

NAMES = [
    "MANIFEST",
    "MODE",
    "KEY",
    "SHARD",
    "REPORTS",
    "RECORD-BRANCHES",
    "EVALS-FROM",
    "COMMENT",
    "LIVE",
    "GITHUB-TOKEN",
]


@pytest.mark.parametrize("blank", ["", " \n"])
def test_an_empty_input_is_an_absent_one(blank):
    environment = {f"INPUT_{name}": blank for name in NAMES}
    assert read_inputs(environment) == read_inputs({}) == Inputs()
    assert read_token(environment) is None


@pytest.mark.parametrize("joint", ["-", "_"])
def test_names_take_the_runners_hyphens_or_a_shells_underscores(joint):
    environment = {
        f"INPUT_RECORD{joint}BRANCHES": "release/*, next\nlts/**\n",
        f"INPUT_EVALS{joint}FROM": "Base",
        f"INPUT_GITHUB{joint}TOKEN": "given\n",
        "GITHUB_TOKEN": "ambient",
        "INPUT_SHARD": "2/3",
    }
    assert read_inputs(environment) == Inputs(
        shard=Shard(2, 3), record_branches=("release/*", "next", "lts/**"), evals_from="base"
    )
    assert read_token(environment) == "given"


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"INPUT_MODE": "gate"}, "`mode` is 'gate': use auto, run, record, merge, publish"),
        ({"INPUT_COMMENT": "false"}, "`comment` is 'false': use always, changes, never"),
        ({"INPUT_LIVE": "yes"}, "`live` is 'yes': use true, false"),
        ({"INPUT_EVALS-FROM": "main"}, "`evals-from` is 'main'"),
        *[({"INPUT_SHARD": text}, "I/N") for text in ["0/2", "3/2", "1", "1/0", "/2", "-1/2"]],
        ({"INPUT_REPORTS": "/a/report.json\n/b/report.json"}, "`reports` takes one glob"),
        ({"INPUT_SHARD": "1/2", "INPUT_MODE": "merge"}, "does not go with `mode: merge`"),
    ],
)
def test_a_wrong_input_is_named(environment, message):
    with pytest.raises(UsageError, match=message):
        read_inputs(environment)
