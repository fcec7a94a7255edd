"""Write a starter manifest and workflow."""

import json
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from fairgate.gateway.detection import suggest_gateway
from fairgate.git.checkout import Checkout
from fairgate.model.errors import JobError, UsageError

_STARTERS = Path(__file__).with_name("starter")
_ANY_ACTION = "OWNER/fairgate@main"
_MANIFEST = "fairgate.yml"
_WORKFLOW = ".github/workflows/fairgate.yml"
_ECHO = "command: [cat]  # this only echoes: replace it, as with `python: module:function`"
_BUILDS = {
    "uv.lock": "uv sync --frozen",
    "requirements.txt": "uv pip install -r requirements.txt",
    "pyproject.toml": "uv pip install -e .",
}


def write_starters(folder: Path, agent: str | None, action: str | None) -> str:
    """Says what was written, and what to do next."""
    checkout = Checkout.find(folder)
    root = checkout.root if checkout else folder
    action = action or _installed_from() or _ANY_ACTION
    if not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", action):
        raise UsageError(f"--action is {action!r}: write OWNER/REPO@REF")
    manifest = _starter("fairgate.yml").replace("AGENT", _agent_line(agent))
    manifest = manifest.replace("GATEWAY", _gateway_line(suggest_gateway(folder) if agent else []))
    workflow = _starter("workflow.yml").replace(_ANY_ACTION, action)
    if checkout and (branch := _branch_to_record(checkout)) not in (None, "main"):
        workflow = workflow.replace("branches: [main]", f"branches: [{json.dumps(branch)}]")
    inner = (folder.resolve().relative_to(root.resolve()) / _MANIFEST).as_posix()
    if inner != _MANIFEST:
        workflow = _naming_manifest(workflow, action, inner)
    lines = [_create(root, inner, manifest), _create(root, _WORKFLOW, workflow), ""]
    if action == _ANY_ACTION and lines[1].startswith("Wrote"):
        lines.append(f"In the workflow, replace {_ANY_ACTION} with where this Action is kept.")
    if inner != _MANIFEST and lines[1].startswith("Kept"):
        lines.append(f"Check that a job of that workflow has `manifest: {inner}`.")
    if build := next((each for name, each in _BUILDS.items() if (folder / name).exists()), None):
        lines.append(f"In CI, your agent's dependencies need `build: {build}` under `agent:`.")
    run = "fairgate run" if inner == _MANIFEST else f"fairgate run {_MANIFEST}"
    return "\n".join([*lines, f"Next: {run}"])


def _branch_to_record(checkout: Checkout) -> str | None:
    """Before the first commit, only HEAD names a branch."""
    return checkout.default_branch or checkout.git.ask("symbolic-ref", "--quiet", "--short", "HEAD")


def _starter(name: str) -> str:
    return (_STARTERS / name).read_text("utf-8")


def _agent_line(agent: str | None) -> str:
    if agent is None:
        return _ECHO
    target = re.sub(r"\.py(?=:)", "", agent).removeprefix("./").replace("/", ".")
    if not re.fullmatch(r"[\w.]+:[\w.]+", target):
        raise UsageError(f"the agent is {agent!r}: write MODULE:NAME, such as support.agent:answer")
    return f"python: {target}"


def _gateway_line(providers: Sequence[str]) -> str:
    named = f"[{', '.join(providers)}]" if len(providers) > 1 else "".join(providers)
    line = f"gateway: {named}" if providers else "# gateway: openai"
    return f"{line:<28}  # sees the agent's model calls, and replays the unchanged ones"


def _naming_manifest(workflow: str, action: str, path: str) -> str:
    step = re.compile(rf"^(.*)uses: {re.escape(action)}.*\n(?: +with:\n)?", re.MULTILINE)

    def named(found: re.Match[str]) -> str:
        indent = " " * len(found[1])
        return (
            f"{found[0].splitlines()[0]}\n{indent}with:\n{indent}  manifest: {json.dumps(path)}\n"
        )

    return step.sub(named, workflow)


def _installed_from() -> str | None:
    """The very commit that this copy came from, if that was a repository on GitHub."""
    origin = json.loads(metadata.distribution("fairgate").read_text("direct_url.json") or "{}")
    found = re.search(r"[/@]github\.com/([\w.-]+/[\w.-]+?)(\.git)?/?$", origin.get("url", ""))
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"{found[1]}@{commit}" if found and commit else None


def _create(root: Path, name: str, text: str) -> str:
    path = root / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.parent.is_dir():
            return f"Kept {name}, which was already there."
        raise JobError(f"{path} cannot be written: {error.strerror}") from None
    return f"Wrote {name}"
