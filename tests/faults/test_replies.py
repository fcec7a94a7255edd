"""Telling a spent quota and a refused key from a passing limit and a bad request."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.faults.rules import from_reply
from fairgate.model.errors import Refused, Ungraded


def complaint(message="no", **fields):
    return json.dumps({"error": {"message": message, **fields}})


def fault_of(status, body):
    return from_reply(status, body, "it", lambda text, limit: text)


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
        "Budget has been exceeded",
    ],
)
def test_a_spent_quota_lasts_and_is_not_the_requests_fault(error, status):
    fault = fault_of(status, error)
    assert (fault.evidence, fault.lasting) == ("quota", True)
    assert fault.message.startswith("it (out of quota): ")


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
    fault = fault_of(status, error)
    assert fault.message.startswith(f"it ({reason}): " if reason else "it: ")
    assert (fault.fault.is_external, fault.lasting) == (True, bool(reason))


@pytest.mark.parametrize(
    ("status", "body", "evidence"),
    [
        (400, complaint("API Key not found. Please pass a valid API key."), "key_refused"),
        (200, complaint(code="server_error"), "service_error"),
        (200, complaint(code=502), "service_error"),
        (200, complaint(code="429"), "service_error"),
        (200, complaint(type="timeout_error"), "service_error"),
        (200, complaint(code="never_seen_before"), "service_error"),
        (200, complaint(code=402), "quota"),
        (200, json.dumps({"response": {"error": {"code": "insufficient_quota"}}}), "quota"),
        (503, complaint("The model m was not found on any replica"), "service_error"),
        (404, "Not Found", "service_error"),
    ],
)
def test_an_outage(status, body, evidence):
    fault = fault_of(status, body)
    assert (type(fault), fault.evidence) == (Ungraded, evidence)


@pytest.mark.parametrize(
    ("status", "body", "evidence"),
    [
        (200, complaint(code="tool_use_failed", status_code=400), None),
        (200, json.dumps({"error": {"message": "no"}, "status_code": 400}), None),
        (200, complaint(type="invalid_request_error"), None),
        (200, json.dumps({"response": {"error": {"code": "invalid_prompt"}}}), None),
        (400, complaint("cannot read `connection refused`", code="ECONNREFUSED"), None),
        (404, complaint(code="model_not_found"), "missing_model"),
        (200, complaint(code="model_not_found"), "missing_model"),
        (404, complaint("model: claude-0", type="not_found_error"), "missing_model"),
        (404, complaint("models/gemini-0 is not found for API version v1"), "missing_model"),
        (404, complaint(code="DeploymentNotFound"), "missing_model"),
    ],
)
def test_a_request_that_is_at_fault(status, body, evidence):
    fault = fault_of(status, body)
    assert (type(fault), fault.evidence) == (Refused, evidence)


def test_a_case_that_talks_of_quotas_is_not_mistaken_for_one():
    echoed = complaint("too long", input="What is my spend limit?")
    assert isinstance(fault_of(400, echoed), Refused)
    assert isinstance(fault_of(422, complaint("cannot parse `spend limit`")), Refused)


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
    assert fault_of(500, body).message == f"it: {message}"


KEYS = st.sampled_from(["error", "message", "detail", "details", "error_code", "code", "type"])
BODIES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@given(BODIES)
def test_a_400_of_any_shape_that_names_no_quota_is_a_refusal(body):
    assert isinstance(fault_of(400, json.dumps(body)), Refused)


@pytest.mark.parametrize(
    ("status", "said", "evidence"),
    [
        (500, "it broke", "own_server"),
        (500, "You exceeded your current quota", "quota"),
        (429, "slow down", "service_error"),
    ],
)
def test_a_served_agents_error_is_its_own_unless_it_passes_on_a_services(status, said, evidence):
    fault = from_reply(status, said, "it answered", lambda text, _: text, served=True)
    assert fault.evidence == evidence
