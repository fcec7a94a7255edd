import subprocess
import sys

MANIFEST = """\
version: 1
agent: {command: [cat]}
suites: [{name: s, cases: [{id: c, input: hi, assert: [contains: hi]}]}]
"""
RUN = """\
import sys
from fairgate.cli import execute
print(execute(["run"]), sorted({"httpx", "aiohttp", "certifi"} & sys.modules.keys()))
"""


def test_a_run_without_http_loads_no_http_library(tmp_path):
    (tmp_path / "fairgate.yml").write_text(MANIFEST)
    done = subprocess.run([sys.executable, "-c", RUN], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 []"
