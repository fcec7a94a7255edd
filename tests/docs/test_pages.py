"""The examples in the docs work, and their links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from fairgate.cli.arguments import parse
from fairgate.manifest import LocalFiles, load

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r'^(`{3,})(\w*)(?: title="(.+?)")?\n(.*?)^\1$', re.MULTILINE | re.DOTALL)
AGENT = "agent: {command: [cat]}\n"
JUDGE = "judge: {openai: {model: any}}\n"
SUITE = "suites:\n- name: s\n  cases: [{input: x, expected: x, metadata: {}}]\n"
CHECKED = f"{SUITE}  assert: [equals]\n"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def as_manifest(block):
    """A whole manifest around an example of one part, or None for any other YAML."""
    keys = re.findall(r"^(\w+):", block, re.MULTILINE)
    if keys[:1] == ["assert"]:
        return f"version: 1\n{AGENT}{JUDGE}{SUITE}{textwrap.indent(block, '  ')}"
    if "suites" not in keys and keys[:1] not in (["agent"], ["judge"]):
        return None
    parts = {"version": "version: 1\n", "agent": AGENT, "judge": JUDGE, "suites": CHECKED}
    return block + "".join(text for key, text in parts.items() if key not in keys)


@each_page
def test_the_examples_work(page, sandbox):
    blocks = [found[1:] for found in FENCE.findall(page.read_text())]
    sandbox.write({title: text for _, title, text in blocks if title})
    for language, _, text in blocks:
        if language == "yaml" and (manifest := as_manifest(text)):
            sandbox.write({"example.yml": manifest})
            load("example.yml", LocalFiles(sandbox.path))
        elif language == "json":
            json.loads(text)
        elif language == "sh":
            for command in re.findall(r"^fairgate ([^>|#\n]*)", text, re.MULTILINE):
                parse(shlex.split(command))
    if code := "\n".join(text for kind, title, text in blocks if kind == "python" and not title):
        done = subprocess.run([sys.executable, "-c", code], cwd=sandbox.path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_gepa_improves_the_examples_prompt(tmp_path):
    pytest.importorskip("gepa")
    script = ROOT / "examples/optimise_prompt.py"
    printed = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)
    assert printed.endswith("Score 0 -> 1: Mention refund. Mention sorry. Mention tracking.\n")


def test_the_readme_shows_the_workflow_that_init_writes():
    workflow = (ROOT / "src/fairgate/cli/starter/workflow.yml").read_text()
    assert workflow in (ROOT / "README.md").read_text()
