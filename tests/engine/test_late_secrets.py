"""What the baseline holds is hidden once a pull request declares it a secret."""

from support.repos import Repo

SECRET = "plainly-spelled-out-and-rather-long"
CODE = f"""
    def answer(padding):
        said = "." * int(padding) + "{SECRET} ACCOUNT-991234"
        return {{"output": said, "tool_calls": [{{"name": "send", "arguments": {{"text": said}}}}]}}
"""
# The baseline cuts an argument at 500 characters and an output at 2,000, here inside the secret.
CASES = ["0", "470", "1970"]
CHECKS = {"assert": [{"contains": "ACCOUNT"}, {"tools_called": "send"}]}


def test_what_is_quoted_from_the_baseline_is_redacted_by_todays_rules(sandbox):
    repo = Repo.create(sandbox.project(CODE, CASES, **CHECKS).path, {".gitignore": "__pycache__"})
    sandbox.fairgate("record")
    assert SECRET in repo.note("HEAD")

    repo.git("checkout", "--quiet", "-b", "change")
    broken = "def answer(padding): return {'output': 'no', 'tool_calls': []}"
    agent, top = {"secrets": ["PHRASE"], "control": "off"}, {"redact": [r"ACCOUNT-\d+"]}
    sandbox.project(broken, CASES, agent=agent, top=top, **CHECKS)
    result = sandbox.fairgate("run", "--html", ".fairgate/page.html", env={"PHRASE": SECRET})
    assert result.code == 1
    assert "[redacted] [redacted]" in result.stdout
    written = [file.read_text() for file in result.out.rglob("*") if file.is_file()]
    for piece in ("991234", "plainly-spelled"):
        assert not any(piece in text for text in [result.stdout, *written]), piece
