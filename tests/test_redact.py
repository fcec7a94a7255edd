import base64
import json
from urllib.parse import quote

import regex
from hypothesis import given
from hypothesis import strategies as st

from fairgate.redact import MASK, Redactor, credentials_in
from fairgate.storable import keep

SECRET = 'sk/live+"9f8e7d6c'


@given(st.text(), st.text(), st.integers(10, 60))
def test_no_piece_of_a_secret_survives_cutting(before, after, limit):
    kept = keep(before + "ZQ-0123456789-QZ" + after, Redactor(["ZQ-0123456789-QZ"]), limit)
    assert "ZQ-0" not in kept
    assert "9-QZ" not in kept


def test_encoded_forms_are_removed():
    forms = [json.dumps(SECRET)[1:-1], quote(SECRET, safe=""), base64.b64encode(SECRET.encode())]
    for form in (SECRET, *forms):
        text = form if isinstance(form, str) else form.decode()
        assert Redactor([SECRET]).text(f"<{text}>") == f"<{MASK}>"


def test_credentials_are_known_by_name():
    environment = {
        "OPENAI_API_KEY": "one-secret",
        "db_password": "two-secret",
        "DATABASE_URL": "postgres://app:three-secret@db/app",
        "TOKEN_URL": "https://auth.example",
        "USE_TOKEN": "true",
        "KEYBOARD": "international",
    }
    assert sorted(credentials_in(environment)) == ["one-secret", "three-secret", "two-secret"]


def test_keys_and_numbers_are_redacted_too():
    redactor = Redactor([SECRET], [regex.compile(r"\b\d{16}\b")])
    assert redactor.data({SECRET: [4111111111111111, 7]}) == {MASK: [MASK, 7]}


def test_a_bearer_token_may_be_only_letters():
    assert Redactor().text("Authorization: Bearer abcdefghijkl") == f"Authorization: Bearer {MASK}"


def test_prose_about_authorization_is_left_alone():
    text = "Authorization: required for refunds"
    assert Redactor().text(text) == text
