from dataclasses import replace
from itertools import product
from typing import get_args

import pytest

from fairgate.action import events
from fairgate.action.events import Event, EventRepository, Payload, User, WorkflowRun
from fairgate.action.inputs import Inputs, Mode
from fairgate.action.plans import Gate, Nothing, Publish, PublishClaim, Recording, Target, plan
from fairgate.model.errors import UsageError

SHA, HEAD, BASE = "a" * 40, "b" * 40, "c" * 40
OURS, FORK = EventRepository(1, "main"), EventRepository(2, "main", User("visitor"))
PULL = events.PullRequest(7, events.Branch("main", HEAD, FORK), events.Branch("release/2", BASE))
RUN = WorkflowRun(5, "pull_request", HEAD, conclusion="failure", head_repository=FORK)
EVERYTHING = Payload(OURS, PULL, events.MergeGroup(HEAD, BASE, "refs/heads/main"), RUN)


def planned(name, ref="refs/heads/main", payload=EVERYTHING, **inputs):
    return plan(Event(name, SHA, ref, payload), Inputs(**inputs))


def test_a_pull_request_is_reported_on_its_head_and_its_stale_base_is_not_used():
    assert planned("pull_request") == Gate(Target(HEAD, (7,)), "release/2", None)
    assert planned("pull_request", mode="publish") == Publish(Target(HEAD, (7,)))


@pytest.mark.parametrize("name", ["push", "workflow_dispatch"])
def test_the_default_branch_is_recorded_and_others_are_gated(name):
    assert planned(name) == Recording("main", live=name != "push")
    assert planned(name, mode="merge") == planned(name)
    assert planned(name, mode="run") == Gate(Target(SHA), "main")
    assert planned(name, "refs/heads/topic") == Gate(Target(SHA), "main")
    assert planned(name, "refs/heads/topic", mode="record").surprising


@pytest.mark.parametrize(
    ("branch", "recorded"),
    [
        ("main", True),
        ("release/2", True),
        ("release/2/fix", False),
        ("my-release/2", False),
        ("lts/1/x", True),
        ("v1.x", True),
        ("v1-x", False),
    ],
)
def test_record_branches_are_globs_beside_the_default(branch, recorded):
    globs = ["release/*", "lts/**", "v1.x"]
    chosen = planned("push", f"refs/heads/{branch}", record_branches=globs)
    assert isinstance(chosen, Recording) == recorded


@pytest.mark.parametrize("mode", get_args(Mode))
def test_tag_pushes_and_deletions_do_nothing(mode):
    tag = planned("push", "refs/tags/main", mode=mode, record_branches=["**"])
    deletion = planned("push", payload=Payload(OURS, deleted=True), mode=mode)
    assert (type(tag), type(deletion)) == (Nothing, Nothing)
    assert not tag.surprising


def test_a_dispatch_on_a_tag_is_gated_and_never_recorded():
    assert planned("workflow_dispatch", "refs/tags/main") == Gate(Target(SHA), "main")
    assert isinstance(planned("workflow_dispatch", "refs/tags/main", mode="record"), Nothing)


def outcomes(name):
    """Every kind of plan that an event can lead to, with every branch listed."""
    found = set()
    for mode, ref in product(get_args(Mode), ["refs/heads/main", "refs/pull/7/merge"]):
        try:
            found.add(type(planned(name, ref, mode=mode, record_branches=["**"])))
        except UsageError:
            found.add(UsageError)
    return found


@pytest.mark.parametrize(
    ("name", "possible"),
    [
        ("pull_request", {Gate, Publish, UsageError}),
        ("merge_group", {Gate, Publish, UsageError}),
        ("workflow_run", {PublishClaim, UsageError}),
        ("pull_request_target", {UsageError}),
        ("issue_comment", {UsageError}),
    ],
)
def test_no_input_makes_an_untrusted_event_record_or_a_privileged_one_run(name, possible):
    assert outcomes(name) == possible


@pytest.mark.parametrize(
    ("changes", "published"),
    [
        ({}, True),
        ({"head_repository": OURS}, False),
        ({"head_repository": OURS, "actor": User("dependabot[bot]")}, True),
        ({"event": "push"}, False),
        ({"conclusion": "cancelled"}, False),
        ({"conclusion": None}, False),
    ],
)
def test_a_second_workflow_publishes_only_for_runs_that_could_not(changes, published):
    chosen = planned("workflow_run", payload=Payload(OURS, workflow_run=replace(RUN, **changes)))
    assert type(chosen) is (PublishClaim if published else Nothing)
