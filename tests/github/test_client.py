"""Real PyGithub against the fake GitHub, on a clock that only sleeping moves."""

import random

import pytest
from support.fake_github import ANSWERED, BOT, FORK, REPOSITORY, FakeGitHub, Fault, Pull

from fairgate.action.events import EventRepository, Site, User, WorkflowRun
from fairgate.action.reporting import CheckRun, Forbidden, Undelivered
from fairgate.action.rest_api import Client, OpenPull, Retries
from fairgate.render import Annotation

HEAD, NEWER = "a" * 40, "b" * 40
KEY = "default"
MARKER = "<!-- fairgate:default -->\n"
NOTE = Annotation("evals.yml", 3, "failure", "refunds/late", "it failed")
CHECK = CheckRun("failure", "1 case fails", "summary", [NOTE])


@pytest.fixture
def github():
    with FakeGitHub() as github:
        github.pulls[1] = Pull(1, HEAD)
        yield github


@pytest.fixture
def waits():
    return []


@pytest.fixture
def connect(github, waits):
    def connect(token=None):
        site = Site(github.url, github.api_url, REPOSITORY, "77")
        retries = Retries(waits.append, lambda: 1000 + sum(waits))
        return Client(site, token or github.token(), retries)

    return connect


def bodies(github):
    return [comment.body for comment in github.comments]


def test_each_key_has_one_comment_that_is_edited_in_place(github, connect):
    assert connect().post_comment(KEY, 1, HEAD, "one") == "created"
    assert connect().post_comment("default --> b", 1, HEAD, "other") == "created"
    assert connect().post_comment(KEY, 1, HEAD, "two") == "updated"
    assert bodies(github) == [MARKER + "two", "<!-- fairgate:default%20--%3E%20b -->\nother"]


def test_an_ordinary_run_makes_five_calls_that_name_their_version(github, connect):
    github.add_comment(1, BOT, MARKER + "old")
    client = connect()
    client.post_comment(KEY, 1, HEAD, "new")
    client.create_check(KEY, HEAD, CHECK)
    assert [call.method for call in github.calls] == ["GET", "GET", "GET", "PATCH", "POST"]
    assert {call.headers["X-GitHub-Api-Version"] for call in github.calls} == {"2022-11-28"}


@pytest.mark.parametrize("login", [BOT, "acme-app[bot]", "maintainer"])
def test_ours_is_found_past_the_first_page_and_a_persons_copy_is_left(github, connect, login):
    theirs = [MARKER + "pasted", f"> {MARKER}quoted", *["a remark"] * 98]
    for body in theirs:
        github.add_comment(1, "reviewer", body)
    github.add_comment(1, login, MARKER + "old")
    connect(github.token(login=login)).post_comment(KEY, 1, HEAD, "new")
    assert bodies(github) == [*theirs, MARKER + "new"]


def test_of_two_that_raced_the_first_is_kept(github, connect):
    first = github.add_comment(1, BOT, MARKER + "a")
    github.add_comment(1, BOT, MARKER + "b")
    connect().post_comment(KEY, 1, HEAD, "new")
    assert github.comments == [first]
    assert first.body == MARKER + "new"


def test_one_deleted_meanwhile_is_posted_afresh(github, connect):
    github.add_comment(1, BOT, MARKER + "old")
    github.faults.append(Fault("PATCH", 404, message="Not Found", then=github.comments.clear))
    assert connect().post_comment(KEY, 1, HEAD, "new") == "created"
    assert bodies(github) == [MARKER + "new"]


def test_without_news_a_comment_is_updated_but_not_created(github, connect):
    assert connect().post_comment(KEY, 1, HEAD, "fine", create=False) == "not needed"
    github.add_comment(1, BOT, MARKER + "broken")
    connect().post_comment(KEY, 1, HEAD, "fine", create=False)
    assert bodies(github) == [MARKER + "fine"]


def test_a_commit_pushed_while_we_wait_to_retry_keeps_its_comment(github, connect):
    comment = github.add_comment(1, BOT, MARKER + "oldest")

    def newer_run():
        github.pulls[1].head_sha, comment.body = NEWER, MARKER + "newer"

    github.faults.append(Fault("PATCH", 502, then=newer_run))
    assert connect().post_comment(KEY, 1, HEAD, "older") == "superseded"
    assert bodies(github) == [MARKER + "newer"]


@pytest.mark.parametrize("status", [502, None])
@pytest.mark.parametrize("landed", [True, False])
def test_a_write_happens_once_whether_or_not_it_landed(github, connect, status, landed):
    github.faults += [Fault(f"POST .*{path}", status, landed=landed) for path in ["ments", "runs"]]
    client = connect()
    client.post_comment(KEY, 1, HEAD, "text")
    client.create_check(KEY, HEAD, CHECK)
    assert bodies(github) == [MARKER + "text"]
    assert [len(check["output"]["annotations"]) for check in github.checks] == [1]


def test_a_post_that_lands_after_we_looked_leaves_no_duplicate(github, connect):
    def lands_late():
        github.add_comment(1, BOT, MARKER + "text")

    def unanswered():
        github.faults.append(Fault("GET .*/comments", ANSWERED, landed=True, then=lands_late))

    github.faults.append(Fault("POST", 504, then=unanswered))
    connect().post_comment(KEY, 1, HEAD, "text")
    assert [call.method for call in github.calls].count("POST") == 2
    assert bodies(github) == [MARKER + "text"]


def test_an_earlier_check_of_the_same_run_is_not_taken_for_a_lost_one(github, connect):
    connect().create_check(KEY, HEAD, CHECK)
    github.faults.append(Fault("POST", 502))
    connect().create_check(KEY, HEAD, CheckRun("success", "fine", "summary"))
    assert [check["conclusion"] for check in github.checks] == ["failure", "success"]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Fault("", 429, headers={"Retry-After": "7"}), [7]),
        (Fault("", 403, headers={"Retry-After": "9"}), [9]),
        (Fault("", 503, headers={"Retry-After": "3"}), [3]),
        (Fault("", 403, headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1030}), [30]),
        (Fault("", 403, message="You have exceeded a secondary rate limit."), [60]),
        (Fault("", 429), [60]),
        (Fault("", 422, errors=[{"code": "abuse", "message": "was submitted too quickly"}]), [60]),
        (Fault("", 500, times=3), [0.5, 1, 2]),
    ],
)
def test_waits_are_those_that_github_asks_for(github, connect, waits, fault, expected):
    github.faults.append(fault)
    connect().create_check(KEY, HEAD, CHECK)
    assert (waits, len(github.checks)) == (expected, 1)


def test_a_long_rate_limit_ends_all_calls_at_once(github, connect, waits):
    github.faults.append(Fault("", 429, headers={"Retry-After": "3600"}))
    client = connect()
    with pytest.raises(Undelivered, match=r"429.*no time to wait 3600 s"):
        client.post_comment(KEY, 1, HEAD, "text")
    with pytest.raises(Undelivered, match="429"):
        client.create_check(KEY, HEAD, CHECK)
    assert (waits, len(github.calls)) == ([], 1)


@pytest.mark.parametrize(("status", "message"), [(500, "answered 500"), (None, "not be reached")])
def test_an_outage_gets_four_tries(github, connect, status, message):
    github.faults.append(Fault("", status, times=99))
    with pytest.raises(Undelivered, match=message):
        connect().post_comment(KEY, 1, HEAD, "text")
    assert len(github.calls) == 4


def test_a_rate_limit_on_asking_who_we_are_is_not_taken_for_an_answer(github, connect):
    github.add_comment(1, "maintainer", MARKER + "old")
    github.faults.append(Fault("GET /user", 403, message="API rate limit exceeded for user"))
    connect(github.token(login="maintainer")).post_comment(KEY, 1, HEAD, "new")
    assert bodies(github) == [MARKER + "new"]


def test_a_missing_permission_is_named_and_not_retried(github, connect, waits):
    client = connect(github.token(writes=[]))
    with pytest.raises(Forbidden, match="Add `pull-requests: write` under `permissions:`"):
        client.post_comment(KEY, 1, HEAD, "text")
    with pytest.raises(Forbidden, match="Add `checks: write` under `permissions:`"):
        client.create_check(KEY, HEAD, CHECK)
    assert waits == []


def test_other_refusals_give_githubs_reason(github, connect):
    with pytest.raises(Undelivered, match=r"GitHub App.*Leave `github-token` at its default"):
        connect(github.token(login="maintainer")).create_check(KEY, HEAD, CHECK)
    with pytest.raises(Undelivered, match=r"401 \(Bad credentials\)"):
        connect("expired").create_check(KEY, HEAD, CHECK)
    with pytest.raises(Undelivered, match=r"422 .*Body is too long"):
        connect().post_comment(KEY, 1, HEAD, "é" * 40_000)


def test_a_refusal_with_no_message_names_its_field(github, connect):
    errors = [{"resource": "CheckRun", "field": "annotations", "code": "invalid"}]
    github.faults.append(Fault("POST", 422, message="Validation Failed", errors=errors))
    with pytest.raises(Undelivered, match="Validation Failed: annotations is invalid"):
        connect().create_check(KEY, HEAD, CHECK)


def test_an_emoji_in_an_annotation_does_not_cost_the_check(github, connect):
    note = Annotation("evals.yml", 3, "failure", "🙂" * 60, "got 'é 🙂'")
    connect().create_check(KEY, HEAD, CheckRun("failure", "title", "summary 🙂", [note]))
    output = github.checks[0]["output"]
    assert output["annotations"][0]["message"] == r"got 'é \U0001f642'"
    assert output["summary"] == "summary 🙂"


def test_a_check_is_created_complete_in_one_request(github, connect):
    long = Annotation("evals.yml", 3, "warning", "t" * 999, "é" * 99_999)
    connect().create_check("api", HEAD, CheckRun("neutral", "title", "summary", [long] * 70))
    [check] = github.checks
    assert (check["name"], check["status"]) == ("fairgate (api)", "completed")
    assert check["details_url"] == f"{github.url}/acme/shop/actions/runs/77"
    assert (len(check["output"]["annotations"]), len(github.calls)) == (50, 1)


def test_a_runs_pull_requests_have_its_commit_and_its_repository(github, connect):
    github.pulls[2] = Pull(2, HEAD, base_ref="release/2", source=FORK)
    github.pulls[3] = Pull(3, NEWER, source=FORK)
    github.pulls[4] = Pull(4, HEAD, source=FORK, state="closed")

    def pulls(source):
        run = WorkflowRun(5, "pull_request", HEAD, head_branch="change", head_repository=source)
        return connect().pulls_of(run)

    assert pulls(EventRepository(200, owner=User("visitor"))) == [OpenPull(2, "release/2")]
    assert pulls(EventRepository(201, owner=User("visitor"))) == []
    assert pulls(None) == []


def test_no_mix_of_faults_makes_a_duplicate(github, connect):
    draw, delivered = random.Random(1), 0
    for _ in range(40):
        github.comments[:] = github.checks[:] = []
        github.faults[:] = [
            Fault(
                draw.choice(["GET", "POST", "PATCH", ""]),
                draw.choice([None, 500, 502, 429]),
                headers={"Retry-After": "1"},
                landed=draw.random() < 0.5,
            )
            for _ in range(draw.randrange(6))
        ]
        client = connect()
        try:
            client.post_comment(KEY, 1, HEAD, "text")
            client.create_check(KEY, HEAD, CHECK)
        except Undelivered:
            assert max(len(github.comments), len(github.checks)) <= 1
        else:
            delivered += 1
            assert (len(github.comments), len(github.checks)) == (1, 1)
    assert delivered > 30
