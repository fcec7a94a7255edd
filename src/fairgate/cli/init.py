"""Write a starter manifest and workflow."""

import json
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from fairgate.gateway.detection import suggest_gateway
from fairgate.gateway.upstreams import PROVIDERS
from fairgate.git.checkout import Checkout
from fairgate.model.errors import JobError, UsageError

_STARTERS = Path(__file__).with_name("starter")
_ANY_ACTION = "OWNER/fairgate@main"
_MANIFEST = "fairgate.yml"
_WORKFLOW = ".github/workflows/fairgate.yml"
_ECHO = "command: [cat]  # this only echoes: replace it, as with `python: module:function`"
# An exact sync would remove fairgate itself from a `.venv` that it was installed in.
_LOCKED_BUILD = "uv sync --frozen --inexact"
_BUILDS = {
    "uv.lock": _LOCKED_BUILD,
    "requirements.txt": "uv pip install -r requirements.txt",
    "pyproject.toml": "uv pip install -e .",
}
_PURPOSES = {
    "gateway": "sees the agent's model calls, and replays the unchanged ones",
    "build": "installs the agent's dependencies, once, before any case",
    "secrets": "must be set, and are always redacted",
}


def write_starters(folder: Path, agent: str | None, action: str | None) -> str:
    """Says what was written, and what to do next."""
    checkout = Checkout.find(folder)
    root = checkout.root if checkout else folder
    action = action or _installed_from() or _ANY_ACTION
    if not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", action):
        raise UsageError(f"--action is {action!r}: write OWNER/REPO@REF")
    providers = suggest_gateway(folder) if agent else []
    keys = [key for name in providers for key in PROVIDERS[name].keys[:1]]
    build = next((each for name, each in _BUILDS.items() if (folder / name).exists()), None)
    # Only a project with uv's lock file is sure to have uv, and an environment, on this machine.
    builds = bool(agent) and build == _LOCKED_BUILD
    named = f"[{', '.join(providers)}]" if len(providers) > 1 else "".join(providers)
    settings = {
        "AGENT": _agent_line(agent, folder),
        "GATEWAY": _setting("gateway", named or "openai", is_on=bool(providers)),
        "BUILD": _setting("build", build or _LOCKED_BUILD, is_on=builds),
        "SECRETS": _setting("secrets", f"[{', '.join(keys) or 'OPENAI_API_KEY'}]", is_on=False),
    }
    manifest = re.sub("|".join(settings), lambda found: settings[found[0]], _starter(_MANIFEST))
    workflow = _passing_keys(_starter("workflow.yml"), keys).replace(_ANY_ACTION, action)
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
    if keys and lines[1].startswith("Wrote"):
        lines.append(f"On GitHub, add {' or '.join(keys)} to the repository's secrets.")
    if build and not builds:
        lines.append(f"In CI, your agent's dependencies need `build: {build}` under `agent:`.")
    run = "fairgate run" if inner == _MANIFEST else f"fairgate run {_MANIFEST}"
    return "\n".join([*lines, f"Next: {run}"])


def _branch_to_record(checkout: Checkout) -> str | None:
    """Before the first commit, only HEAD names a branch."""
    return checkout.default_branch or checkout.git.ask("symbolic-ref", "--quiet", "--short", "HEAD")


def _starter(name: str) -> str:
    return (_STARTERS / name).read_text("utf-8")


def _agent_line(agent: str | None, folder: Path) -> str:
    if agent is None:
        return _ECHO
    target = re.sub(r"\.py(?=:)", "", agent).removeprefix("./").replace("/", ".")
    if not re.fullmatch(r"[\w.]+:[\w.]+", target):
        raise UsageError(f"the agent is {agent!r}: write MODULE:NAME, such as support.agent:answer")
    if _is_in_a_package_under_src(target, folder):
        target = target.removeprefix("src.")
    return f"python: {target}"


def _is_in_a_package_under_src(target: str, folder: Path) -> bool:
    """Such a package imports itself by its own name, without `src`."""
    found = re.match(r"src\.(\w+)", target)
    if not found or (folder / "src/__init__.py").exists():
        return False
    return (folder / "src" / found[1] / "__init__.py").exists()


def _setting(key: str, value: str, *, is_on: bool) -> str:
    line = f"{'' if is_on else '# '}{key}: {value}"
    return f"{line:<28}  # {_PURPOSES[key]}"


def _passing_keys(workflow: str, keys: Sequence[str]) -> str:
    passed = "".join(f"  {key}: ${{{{ secrets.{key} }}}}\n" for key in keys)
    return re.sub(r"# (env:.*\n)#.*\n", rf"\g<1>{passed}", workflow) if keys else workflow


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
