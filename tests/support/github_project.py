"""The repository that the Action's tests gate. Its agent says what `replies.py` tells it to."""

from pathlib import Path

MANIFEST = """\
version: 1
agent:
  python: agent:answer
suites:
  - name: shop
    cases:
      - id: refund
        input: refund
        assert:
          - contains: refund
          - contains: please
            required: false
      - id: greeting
        input: hello
        assert:
          - contains: hello
"""
REFUND_LINE = 7

AGENT = """\
from replies import reply

def answer(text):
    return reply() if text == "refund" else text
"""


def doing(*statements):
    """The files of a change after which the case `refund` runs these statements."""
    return {"replies.py": "def reply():\n" + "".join(f"    {each}\n" for each in statements)}


def saying(text):
    return doing(f"return {text!r}")


def manifest_with(top="", suite=""):
    text = MANIFEST.replace("    cases:", f"    {suite}\n    cases:") if suite else MANIFEST
    return {"fairgate.yml": f"{text}{top}\n"}


FILES = {"fairgate.yml": MANIFEST, "agent.py": AGENT, **saying("a refund, please")}
HARMLESS = {"README.md": "A change that no agent notices.\n"}
BREAKING = saying("no, please")


def example():
    """The files of the example support agent, and a change that breaks one of its cases."""
    folder = Path(__file__).parents[2] / "examples/support"
    sources = (path for path in folder.rglob("*") if path.suffix in (".py", ".yml", ".csv"))
    files = {path.relative_to(folder).as_posix(): path.read_text() for path in sources}
    return files, {"agent.py": files["agent.py"].replace("AFTER_DAYS = 7", "AFTER_DAYS = 30")}
