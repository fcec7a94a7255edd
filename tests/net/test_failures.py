"""Telling a spent quota and a refused key from a passing limit and a bad request."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.faults.http import Complaint


def complaint(message="no", **fields):
    return Complaint.read(json.dumps({"error": {"message": message, **fields}}))


@pytest.mark.parametrize("status", [400, 429])
@pytest.mark.parametrize(
    "error",
    [
        complaint(type="insufficient_quota"),
        complaint(code="credit_balance_exhausted"),
        complaint(code="project_spend_limit_exceeded"),
        complaint(code="organization_usage_limit_exceeded"),
        complaint(code="billing_hard_limit_reached"),
        complaint(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        complaint("You have reached your specified workspace API usage limits."),
        complaint("Your credit balance is too low."),
        Complaint.read("Budget has been exceeded"),
    ],
)
def test_a_spent_quota_lasts_and_is_not_the_requests_fault(error, status):
    assert error.lasting_reason(status) == "out of quota"
    assert not error.is_refusal(status)


@pytest.mark.parametrize(
    ("error", "status", "reason"),
    [
        (complaint(), 402, "out of quota"),
        (complaint(), 401, "credentials refused"),
        (complaint("API key not valid."), 400, "credentials refused"),
        (complaint("This organization has been disabled."), 400, "account refused"),
        (complaint("Organization has been restricted."), 400, "account refused"),
        (complaint("Your organization must be verified to stream."), 400, "account refused"),
        (complaint("User location is not supported for the API use."), 400, "account refused"),
        (complaint("Access denied", code="Arrearage"), 400, "account refused"),
        (complaint("Rate limit reached", code="rate_limit_exceeded"), 429, None),
        (complaint("You exceeded your current quota. Please retry in 12.5s."), 429, None),
    ],
)
def test_other_faults_of_the_service(error, status, reason):
    assert error.lasting_reason(status) == reason
    assert not error.is_refusal(status)


def test_a_case_that_talks_of_quotas_is_not_mistaken_for_one():
    echoed = complaint("too long", input="What is my spend limit?")
    assert echoed.is_refusal(400)
    assert complaint("cannot parse `spend limit`").is_refusal(422)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"error": "flat"}', "flat"),
        ('{"detail": "Not Found"}', "Not Found"),
        ('[{"error": {"message": "listed"}}]', "listed"),
        ('{"detail": [{"loc": ["input"]}]}', '{"detail": [{"loc": ["input"]}]}'),
        (" Bad Gateway\n", "Bad Gateway"),
    ],
)
def test_the_message_is_found_in_each_envelope(body, message):
    assert Complaint.read(body).message == message


KEYS = st.sampled_from(["error", "message", "detail", "details", "error_code", "code", "type"])
BODIES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@given(BODIES)
def test_a_400_of_any_shape_that_names_no_quota_is_a_refusal(body):
    assert Complaint.read(json.dumps(body)).is_refusal(400)
