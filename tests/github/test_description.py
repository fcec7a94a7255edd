"""The check that holds every test's calls to GitHub's description can itself fail."""

import pytest
from support import github_shapes as shapes
from support.fake_github import Call
from support.github_description import ABSENT, published, violations

COMMENTS = "/repos/{owner}/{repo}/issues/{issue_number}/comments"
COMMENT = shapes.comment("http://api", "http://api/repos/a/b", 1, 1, "author", "text")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"body": {}}, "'body' is a required property"),
        ({"body": {"body": "text", "title": "x"}}, "'title' was unexpected"),
        ({"query": {"sort": "created"}}, "'sort' was unexpected"),
        ({"reply": COMMENT | {"id": "1"}}, "$.id"),
        ({"reply": COMMENT | {"user": {"login": "x"}}}, "$.user"),
        ({"status": 200}, "200 is not described"),
        ({"method": "PUT"}, "is not described"),
    ],
)
def test_departures_are_found(changes, expected):
    if not published("openapi"):
        pytest.skip(ABSENT)
    sound = {"method": "POST", "path": "", "query": {}, "body": {"body": "text"}}
    found = violations(
        Call(**sound | {"route": COMMENTS, "status": 201, "reply": COMMENT} | changes)
    )
    assert [expected in each for each in found] == ([True] if expected else [])
