"""No secret reaches anything that is written, and no child gets the gate's credentials."""

import json

from support.repos import Repo

LEAKY = """
    import os
    def answer(how):
        key, listed = os.environ["SOME_API_KEY"], os.environ["PLAINLY_NAMED"]
        said = f"{key} {listed} 4111111111111111 Authorization: Bearer made-up-in-code-1"
        print(said)
        if how == "raises": raise ValueError(said)
        if how == "down": raise ConnectionError(said)
        if how == "long": return "x" * 49_990 + said * 3000
        call = {"name": "send", "arguments": {said: said}, "result": said, "error": said}
        return {"output": said, "tool_calls": [call]}
"""
SECRETS = {"SOME_API_KEY": "sk-first-0123456789", "PLAINLY_NAMED": "second-9876543210"}


def test_secrets_are_removed_from_everything(sandbox):
    checks = {"assert": [{"equals": "other"}, "tools_succeeded"]}
    top, agent = {"redact": [r"\b\d{16}\b"]}, {"secrets": ["PLAINLY_NAMED"]}
    sandbox.project(LEAKY, ["raises", "down", "long", "returns"], agent=agent, top=top, **checks)
    repo = Repo.create(sandbox.path, {})
    recorded = sandbox.fairgate("record", env=SECRETS)
    files = ["--html", ".fairgate/page.html", "--junit", ".fairgate/junit.xml"]
    result = sandbox.fairgate("run", "--case", "s/returns", "--suite", "s", *files, env=SECRETS)
    written = [file.read_text() for file in result.out.iterdir()]
    everything = [recorded.stdout, recorded.stderr, result.stdout, repo.note("HEAD"), *written]
    assert "[redacted]" in result.stdout
    for piece in ("sk-first", "second-98", "41111111", "made-up-in"):
        assert piece not in "".join(everything)


def test_parsed_loaded_and_passed_secrets_are_removed_too(sandbox):
    code = """
        import json, os
        def answer(how):
            key = json.loads(os.environ["ACCOUNT"])["private_key"]
            said = " ".join([key, os.environ["DB_PASS"], os.environ["SLACK_WEBHOOK_URL"]])
            if how == "raises":
                raise ValueError(f"https://api.example/v1/{os.environ['WEATHER']} {said!r}")
            arguments = {"password": "open" + " sesame", "pin": os.environ["PIN"]}
            output = f"{said} ghp_{'a1B2' * 9} {arguments['password']}"
            return {"output": output, "tool_calls": [{"name": "log_in", "arguments": arguments}]}
    """
    account = json.dumps({"private_key": "first-line-of-it\nsecond-line-of-it\n"})
    env = {"ACCOUNT": account, "DB_PASS": "hunter2", "SLACK_WEBHOOK_URL": "https://h.example/xyzzy"}
    checks = {"assert": [{"equals": "other"}, {"tools_forbidden": "log_in"}]}
    checks["assert"].append({"trajectory": [{"name": "log_in", "arguments": {"password": "b"}}]})
    checks["assert"].append({"equals": "b", "actual": "tool_calls[0].arguments.password"})
    sandbox.project(code, ["raises", "returns"], agent={"secrets": ["ACCOUNT", "PIN"]}, **checks)
    repo = Repo.create(sandbox.path, {".gitignore": ".env"})
    sandbox.write({".env": "WEATHER=0f1e2d3c4b5a69788796\nPIN=zq"})
    recorded = sandbox.fairgate("record", env=env)
    result = sandbox.fairgate("run", "--html", ".fairgate/page.html", env=env)
    assert result.outcomes == {"raises": "fail", "returns": "fail"}
    written = [file.read_text() for file in result.out.rglob("*") if file.is_file()]
    everything = [recorded.stdout, recorded.stderr, result.stdout, repo.note("HEAD"), *written]
    for piece in ("line-of-it", "hunter2", "xyzzy", "0f1e2d", "sesame", "a1B2", '"zq'):
        assert piece not in "".join(everything)


def test_details_none_keeps_case_text_out_of_the_comment_and_the_baseline(sandbox):
    case = {"id": "a", "input": "private question", "assert": [{"equals": "private wish"}]}
    code = """
        def answer(text):
            return {"output": "private answer", "tool_calls": [{"name": "t", "arguments": [text]}]}
    """
    sandbox.project(code, [case], details="none")
    repo = Repo.create(sandbox.path, {})
    sandbox.fairgate("record")
    result = sandbox.fairgate("run")
    assert result.code == 1
    assert "private" not in result.comment + repo.note("HEAD") + result.stdout + result.stderr


def test_the_agent_its_build_and_its_scorers_get_no_credential_of_the_gates(sandbox):
    code = """
        import json, os
        def answer(text):
            json.dump(dict(os.environ), open("agent.env", "w"))
            return text
        def score(case, run):
            json.dump(dict(os.environ), open("scorer.env", "w"))
            return True
    """
    checks = {"assert": [{"python": "agent:score"}]}
    sandbox.project(code, ["a"], agent={"build": "env > build.env"}, **checks)
    names = ["GITHUB_TOKEN", "INPUT_GITHUB-TOKEN", "COPY", "GITHUB_ENV", "ACTIONS_RUNTIME_TOKEN"]
    sandbox.fairgate("run", env=dict.fromkeys(names, "ghs_withheld") | {"KEPT": "handed on"})
    for name in ("agent.env", "scorer.env", "build.env"):
        seen = (sandbox.path / name).read_text()
        assert "handed on" in seen
        assert "ghs_withheld" not in seen
    assert json.loads((sandbox.path / "agent.env").read_text())["KEPT"] == "handed on"
