import json

import pytest
from support.github_description import ABSENT, published

from fairgate.action.events import read_event, read_site
from fairgate.action.inputs import Inputs
from fairgate.action.plans import Gate, Nothing, Recording, Target, plan
from fairgate.model.errors import UsageError

SHA = "a" * 40


@pytest.fixture
def event_from(tmp_path):
    def read(name, payload, ref="refs/heads/main"):
        path = tmp_path / "event.json"
        path.write_text(payload if isinstance(payload, str) else json.dumps(payload))
        variables = {"EVENT_NAME": name, "EVENT_PATH": str(path), "SHA": SHA, "REF": ref}
        return read_event({f"GITHUB_{name}": value for name, value in variables.items()})

    return read


def examples(name):
    if not published("webhooks"):
        pytest.skip(ABSENT)
    found = next(each["examples"] for each in published("webhooks") if each["name"] == name)
    assert found
    return found


def test_githubs_example_pull_requests(event_from):
    for payload in examples("pull_request"):
        pull = payload["pull_request"]
        gate = Gate(Target(pull["head"]["sha"], (pull["number"],)), pull["base"]["ref"])
        expected = gate if pull["state"] == "open" else Nothing("the pull request is closed")
        assert plan(event_from("pull_request", payload), Inputs()) == expected


@pytest.mark.parametrize("name", ["push", "workflow_dispatch"])
def test_githubs_example_pushes_and_dispatches(event_from, name):
    for payload in examples(name):
        chosen = plan(event_from(name, payload, payload["ref"]), Inputs())
        on_default = payload["ref"] == f"refs/heads/{payload['repository']['default_branch']}"
        assert isinstance(chosen, Recording) == on_default
        assert isinstance(chosen, Nothing) == payload["ref"].startswith("refs/tags/")


def test_githubs_example_merge_groups(event_from):
    for payload in examples("merge_group"):
        group = payload["merge_group"]
        expected = Gate(Target(group["head_sha"]), "main", group["base_sha"])
        assert plan(event_from("merge_group", payload), Inputs()) == expected


def test_githubs_example_workflow_runs(event_from):
    for payload in examples("workflow_run"):
        run, sent = (
            event_from("workflow_run", payload).payload.workflow_run,
            payload["workflow_run"],
        )
        assert (run.id, run.head_sha) == (sent["id"], sent["head_sha"])
        assert run.head_repository.owner.login == sent["head_repository"]["owner"]["login"]


def test_a_schedule_needs_nothing_from_its_event(event_from):
    event = event_from("schedule", {"schedule": "0 3 * * *"}, "refs/heads/trunk")
    assert plan(event, Inputs()) == Recording("trunk", live=True)


def test_a_deleted_fork_and_long_commit_ids(event_from):
    head, base = {"ref": "x", "sha": "b" * 64, "repo": None}, {"ref": "main", "sha": "c" * 64}
    event = event_from("pull_request", {"pull_request": {"number": 7, "head": head, "base": base}})
    assert plan(event, Inputs()).target == Target("b" * 64, (7,))
    assert event.read_only


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ("{", "event.json is corrupt"),
        ({"merge_group": {"head_sha": "--help", "base_sha": SHA, "base_ref": "x"}}, "head_sha"),
        ({}, "holds no `merge_group`"),
    ],
)
def test_a_broken_event_is_refused(event_from, payload, message):
    with pytest.raises(UsageError, match=message):
        plan(event_from("merge_group", payload), Inputs())


def test_outside_actions_the_message_names_the_other_command():
    with pytest.raises(UsageError, match=r"GITHUB_EVENT_NAME is not set.*fairgate run"):
        read_event({})


@pytest.mark.parametrize(
    ("variables", "api"),
    [
        ({}, "https://api.github.com"),
        ({"GITHUB_SERVER_URL": "https://git.example/"}, "https://git.example/api/v3"),
        ({"GITHUB_API_URL": "https://api.acme.example/"}, "https://api.acme.example"),
    ],
)
def test_the_api_is_the_servers_own(variables, api):
    assert read_site({"GITHUB_REPOSITORY": "acme/shop"} | variables).api_url == api
