import base64
import json
from urllib.parse import quote

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from fairgate.model.errors import Ungraded, UsageError
from fairgate.redact import MASK, Redactor, credentials_in
from fairgate.resources import Resources, side_environment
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


KEY_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"]
ACCOUNT = {"type": "a", "nested": [{"private_key": "\n".join(KEY_LINES)}], "pin": "hunter2"}


@pytest.mark.parametrize("encode", [str, lambda text: base64.b64encode(text.encode()).decode()])
def test_the_values_in_a_secret_that_holds_json_are_secrets(encode):
    redactor = Redactor([encode(json.dumps(ACCOUNT, indent=1))])
    key = ACCOUNT["nested"][0]["private_key"]
    for quoted in (key, repr(key)[1:-1], KEY_LINES[1], quote(key), "hunter2"):
        assert redactor.text(f"a <{quoted}>") == f"a <{MASK}>"


@pytest.mark.parametrize(
    ("secret", "part"),
    [
        ("postgres://app:p%40ss-word@db/app", "p@ss-word"),
        ("Server=db;Password=open-sesame;Port=1", "open-sesame"),
        ("https://hooks.example/T01/a1b2c3d4e5f6a7b8c9", "a1b2c3d4e5f6a7b8c9"),
        ("Bearer abcdefghijkl", "abcdefghijkl"),
        ("robot:open-sesame", "open-sesame"),
    ],
)
def test_so_is_the_password_in_a_longer_one(secret, part):
    assert Redactor([secret]).text(f"<{part}>") == f"<{MASK}>"


@pytest.mark.parametrize(
    "name", ["DB_PASS", "PGPASS", "MYSQL_PWD", "SLACK_WEBHOOK_URL", "AZURE_CONNECTION_STRING"]
)
def test_more_names_of_credentials(name):
    assert credentials_in({name: "hunter2"}) == ["hunter2"]


@pytest.mark.parametrize("name", ["OTEL_EXPORTER_OTLP_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"])
def test_headers_that_a_client_adds_are_credentials(name):
    assert credentials_in({name: "x-team=hunter2"}) == ["x-team=hunter2"]


@pytest.mark.parametrize("name", ["PWD", "OLDPWD", "MIN_PASS_RATE", "CACHE_BYPASS", "KEY_FILE"])
def test_names_that_are_only_alike(name):
    assert credentials_in({name: "/home/app-1"}) == []


# Made of parts, so that secret scanners pass this file.
BODY = "a1B2c3D4e5" * 4
TOKENS = [
    *(prefix + BODY for prefix in ("sk-", "sk-ant-api03-", "ghp_", "github_pat_", "xoxb-", "AIza")),
    *(prefix + BODY for prefix in ("sk_live_", "hf_", "gsk_", "hooks.slack.com/services/T0/B0/")),
    "AKIA" + "A2B3" * 4,
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:9])
def test_a_token_with_a_known_prefix_needs_no_variable(token):
    for before in ("", "bad: ", "line\\n", "q%3D"):
        assert Redactor().text(f"{before}{token}, sorry") == f"{before}{MASK}, sorry"


@pytest.mark.parametrize(
    "text",
    [
        '{"user": "ann", "password": "%s"}',
        '{"arguments": "{\\"new_password\\":\\"%s\\",\\"a\\":1}"}',
        "login(user='ann', apiKey='%s')",
        "GET /v1?client_secret=%s&page=2",
        "client_secret: %s, then more",
        "-----BEGIN RSA {0}-----%s-----END RSA {0}-----".format("PRIVATE KEY"),
        "redis://:%s@cache:6379",
    ],
)
def test_a_labelled_secret_is_redacted_in_text(text):
    assert Redactor().text(text % "hunter2") == text % MASK
    assert Redactor().text(text % MASK) == text % MASK


def test_a_quote_inside_a_password_does_not_end_it():
    assert Redactor().text(json.dumps({"password": 'a" b'})) == f'{{"password": "{MASK}"}}'


def test_an_argument_that_is_named_as_a_secret_is_redacted():
    hidden = {"password": "a", "X-Api-Key": "b", "newPassword": 1234, "token": BODY}
    hidden |= {"Cookie": "sid=c", "pwd": "d", "credentials": "e"}
    kept = {"max_tokens": 5, "has_password": True, "secret": {"type": "string"}, "key": "a"}
    kept["prior_authorization"] = "required"
    assert Redactor().data([hidden, kept, {"token": "ETH"}]) == [
        dict.fromkeys(hidden, MASK),
        kept,
        {"token": "ETH"},
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Reset your password: open the app, then tap Account.",
        "See task-0123456789abcdefghijklmnop and sk-learn-is-a-library-for-models.",
        "if password == other: call hf_hub_download_with_a_long_name()",
        'Client(api_key=os.environ["KEY"]).log_in(password=password)',
        "https://example.com:8080/a?key=colour and mailto:ann@example.com",
        '{"password": null, "api_key": "", "passengers": 2}',
    ],
)
def test_what_is_no_secret_is_left_alone(text):
    assert Redactor().text(text) == text


def environment_of(folder, files, inherited=None, **options):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return side_environment(inherited or {}, folder / "app", folder, **options)


def test_env_files_fill_in_what_is_unset_nearest_first(tmp_path):
    files = {
        "app/.env": "\ufeffexport A='one'\r\nB=${A}-${SET} # note\r\nSET=no\r\nEMPTY=yes"
        "\r\n???\r\nBARE",
        ".env": "A=no\nC=root",
        ".env.local": "D=no",
    }
    environment, _ = environment_of(tmp_path, files, {"SET": "kept", "EMPTY": ""})
    assert environment == {"A": "one", "B": "one-kept", "C": "root", "SET": "kept", "EMPTY": "yes"}


def test_the_secrets_in_any_env_file_are_redacted(tmp_path):
    files = {
        "app/.env": f"WEATHER={BODY}\nPIN=123\nA_KEY=overridden\nMODEL=gpt-4o-mini-2024-07-18",
        "app/.env.local": "B_KEY=local-only",
        "app/agent/.env": "C_KEY=further-down",
        "app/.env.example": "D_KEY=change-me",
    }
    _, redactor = environment_of(tmp_path, files, {"A_KEY": "inherited"}, secrets=["PIN"])
    for secret in (BODY, "123", "overridden", "inherited", "local-only", "further-down"):
        assert redactor.text(secret) == MASK
    assert redactor.text("gpt-4o-mini-2024-07-18 change-me") == "gpt-4o-mini-2024-07-18 change-me"


def test_an_env_file_cannot_hand_on_the_gates_tokens(tmp_path):
    inherited = {"GITHUB_TOKEN": "the-gates-own", "ACTIONS_RUNTIME_TOKEN": "the-runners"}
    files = {"app/.env": "A=${GITHUB_TOKEN}${ACTIONS_RUNTIME_TOKEN}\nGITHUB_OUTPUT=x"}
    assert environment_of(tmp_path, files, inherited)[0] == {"A": ""}


def test_a_folder_named_env_is_no_file_and_other_encodings_are_refused(tmp_path):
    assert environment_of(tmp_path, {"app/.env/bin/python": ""})[0] == {}
    with pytest.raises(UsageError, match=r"\.env is not UTF-8 text"):
        environment_of(tmp_path, {".env": "A=1".encode("utf-16")})


def test_a_secret_argument_is_hidden_throughout_its_own_run_only():
    shared = Redactor()
    own = shared.also_hiding([{"users": [{"password": "open sesame"}]}, {"secret": "a"}, None])
    own.add("later")
    assert own.text("a: open sesame, later") == f"a: {MASK}, {MASK}"
    assert shared.text("a: open sesame, later") == f"a: open sesame, {MASK}"


def test_a_missing_secret_is_no_commits_fault():
    with pytest.raises(Ungraded) as caught:
        Resources(environment={}).require("KEY")
    assert caught.value.fault.is_external
