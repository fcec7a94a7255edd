"""The base runs its own code, or says why it might not. Every install and link here is real."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support.repos import Repo
from support.stores import contents

from fairgate.agents.command import CommandAgent
from fairgate.agents.python import PythonAgent
from fairgate.model.errors import JobError

INTERPRETERS = ("FAIRGATE_PYTHON", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
PIP = "python -m pip install --quiet --no-build-isolation"
NODE = CommandAgent(["node", "agent.js"])
needs_npm = pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")


def built_by(build):
    return PythonAgent("shop:main", build=build)


@pytest.mark.parametrize("name", [".venv", "venv"])
def test_a_clean_environment_is_borrowed(project, name):
    project.commits({"requirements.txt": "dep==1"}, {"notes.txt": "Hello", "README.md": "Hello"})
    site = project.venv(project.path / name, active=True)
    (site / "dep.py").write_text("def main(): print(1)")
    project.repo.write({".env": f"PROMPTS={project.path}/src\n", "package-lock.json": "{}"})
    project.variables |= {
        "PYTHONPATH": f"{project.path}/src",
        "GITHUB_WORKSPACE": str(project.path),
    }
    with project.control() as base:
        assert base.why is None
        assert (project.value("dep", base), project.value("shop", base)) == ("1", "base")
        assert base.variables["GITHUB_WORKSPACE"] == str(base.root)
        assert base.variables["PATH"].startswith(f"{base.root}/{name}/bin:")
        assert project.sh("cat .env; echo MORE=1 >>.env", base) == f"PROMPTS={base.root}/src"
    assert "MORE" not in (project.path / ".env").read_text()
    assert (site / "dep.py").exists()


def test_a_dotenv_that_git_tracks_is_the_bases_own(project):
    project.commits(
        {".gitignore": "", ".env": "MODEL=old\nGONE=1\nSET=file"},
        {".env": "MODEL=new\nADDED=1\nSET=file"},
    )
    project.variables |= {"MODEL": "new", "ADDED": "1", "SET": "by the job"}
    with project.control() as base:
        values = [base.variables.get(name) for name in ("MODEL", "GONE", "ADDED", "SET")]
    assert values == ["old", "1", None, "by the job"]


def test_a_variable_is_moved_however_it_spells_the_checkout(project):
    project.commits()
    (project.folder / "alias").symlink_to(project.path)
    near = f"{project.path}-2"
    project.variables |= {"A": f"{project.folder}/alias/src:{near}", "B": f"--in={project.path}/x"}
    with project.control() as base:
        assert base.variables["A"] == f"{base.root}/src:{near}"
        assert base.variables["B"] == f"--in={base.root}/x"


@pytest.mark.parametrize(
    ("install", "why"),
    [
        ("-e .", "`shop` is an editable install of the checkout"),
        (".", "this repository's `shop` was not installed from the base"),
        ("shop==1", "this repository's `shop` was not installed from the base"),
    ],
)
def test_an_install_of_the_project_never_excuses(project, install, why):
    project.commits()
    project.wheel("shop", "1")
    project.venv(project.folder / "active", active=True)
    project.sh(f"{PIP} {install}")
    with project.control() as base:
        assert base.why == why
        # It can still blame.
        assert project.value("shop", base) == ("1" if "==" in install else "base")


@pytest.mark.parametrize(
    "files",
    [
        lambda at: {"easy-install.pth": f"{at}/src\n"},
        lambda at: {"relative.pth": "../../../../src\n"},
        lambda at: {"code.pth": f"import sys; sys.path.append({str(at)!r})\n"},
        lambda at: {"hook.pth": "import _hook\n", "_hook.py": f"MAP = {{'shop': '{at}/src/shop'}}"},
        lambda at: {"__editable___shop_finder.py": f"MAPPING = {{'shop': '{at}/src/shop'}}"},
        lambda at: {"shop.egg-link": f"{at}\n."},
        lambda at: {"sitecustomize.py": f"SOURCE = '{at}'"},
        lambda at: {"shop.py": at / "src/shop.py"},
        lambda at: {"vendor/deep/shop": at / "src"},
        lambda at: {"shop.py": (at / "src/shop.py").read_text()},
        lambda at: {"x-1.dist-info/direct_url.json": json.dumps({"url": f"git+{at.as_uri()}"})},
    ],
)
def test_whatever_leads_from_an_environment_into_the_checkout_is_found(project, files):
    project.commits()
    Repo(project.venv(project.path / ".venv")).write(files(project.path))
    assert project.doubt()


@pytest.mark.parametrize(
    "name", ["uv.lock", "requirements/prod.txt", "dev-requirements.in", "pins.txt", "Pipfile"]
)
def test_a_borrowed_environment_whose_requirements_changed(project, name):
    project.commits({name: "dep==1"}, {name: "dep==2"})
    project.venv(project.path / ".venv")
    assert project.doubt().startswith(f"`{name}` changed, and the base borrows `.venv/")


@pytest.mark.parametrize("where", ["active", "composite", "container", ".venv"])
def test_neither_build_changes_the_other_sides_environment(project, where):
    project.commits({"requirements.txt": "dep>=1,<3\n"}, {"requirements.txt": "dep==3\n"})
    for version in "23":
        project.wheel("dep", version)
    folder = project.path / where if where == ".venv" else project.folder / where
    project.venv(folder, active=where != ".venv")
    if where in ("composite", "container"):
        project.variables["FAIRGATE_PYTHON"] = f"{folder}/bin/python"
    if where == "composite":
        del project.variables["VIRTUAL_ENV"]
    if where == "container":
        # As in the image, pip is the system's.
        project.variables["UV_PROJECT_ENVIRONMENT"] = str(folder)
        (project.folder / "tools").mkdir()
        (project.folder / "tools/pip").symlink_to(next(folder.glob("lib/*/*/pip")).resolve())
        project.variables["PYTHONPATH"] = str(project.folder / "tools")
    programs = ".venv/bin/" if where == ".venv" else ""
    build = f"{programs}{PIP} -r requirements.txt -e ."
    project.sh(build)
    before = contents(folder)
    with project.control(built_by(build), in_container=where == "container") as base:
        assert base.why is None
        assert project.sh(f"{programs}shop; {programs}dep", base).split() == ["base", "2"]
        assert not any(str(folder) in base.variables.get(name, "") for name in INTERPRETERS)
    assert contents(folder) == before
    assert project.sh(f"{programs}shop; {programs}dep").split() == ["head", "3"]


def test_the_pull_requests_version_does_not_satisfy_the_bases_build(project):
    project.commits({"requirements.txt": "dep\n"})
    project.wheel("dep", "1")
    project.venv(project.folder / "active", active=True)
    project.sh(f"{PIP} dep")
    (project.folder / "wheels/dep-1-py3-none-any.whl").unlink()
    project.wheel("dep", "2")
    with project.control(built_by("pip install --quiet -r requirements.txt")) as base:
        assert project.value("dep", base) == "2"


def test_a_build_that_installs_nothing_falls_back_on_what_the_workflow_installed(project):
    project.commits({"requirements.txt": "dep==1"})
    project.wheel("dep", "1")
    project.venv(project.folder / "active", active=True)
    project.sh(f"{PIP} dep")
    agent = built_by("dep > index")
    with project.control(agent) as base:
        assert (project.value("dep", base), base.why) == ("1", None)
    assert "`build` changed" in project.doubt(agent, head_agent=built_by("pip install dep==2"))
    project.repo.commit({"requirements.txt": "dep==2"})
    assert "`requirements.txt` changed" in project.doubt(agent)


@pytest.mark.parametrize("build", ["cd '{checkout}' && make", "/opt/env/bin/pip install -e ."])
def test_a_build_that_would_change_the_pull_requests_side_is_not_run(project, build):
    project.commits()
    with pytest.raises(JobError, match="absolute path"):
        project.doubt(built_by(build.format(checkout=project.path)))


def test_links_and_paths_that_lead_into_the_checkout(project):
    project.commits()
    at, tools = project.path, Repo(project.folder / "tools")
    tools.write({"linked": at / "src/shop.py", "wrapper": f"#!/bin/sh\ncd '{at}'", "built": "\0"})
    for file in (at / "src/shop.py", tools.path / "wrapper", tools.path / "built"):
        file.chmod(0o755)
    project.variables |= {"PATH": f"{tools.path}:{project.variables['PATH']}", "UP": str(at.parent)}
    expected = {
        "`command` names a path": CommandAgent(["python3", f"{at}/src/shop.py"]),
        "`serve` names a path": CommandAgent(["cat"], serve='cat "$UP/my work/NAME"'),
        "`interpreter` names a path": PythonAgent("a:b", interpreter=f"{at}/.venv/bin/python"),
        "the program `linked` leads": CommandAgent(["linked"]),
        "the program `wrapper` leads": CommandAgent(["wrapper"]),
        "the program `built` may have been built": CommandAgent(["built"]),
        "the link `data` leads": built_by('ln -s "$(printenv UP)/my work/src" data'),
    }
    for why, agent in expected.items():
        assert project.doubt(agent).startswith(why)
    assert project.doubt(CommandAgent(["sh", "-c", "cat src/shop.py | grep x"])) is None


@pytest.mark.parametrize(
    ("base", "head", "why"),
    [
        (lambda at: {"prompts": at / "src"}, {}, "the link `prompts` leads into the checkout"),
        (lambda at: {"a.py": f"open('{at}/NAME')"}, {}, "`a.py` names the checkout's path"),
        (lambda at: {}, {".github/workflows/a.yml": "env: {MODEL: b}"}, "`.github/workflows/a."),
        (lambda at: {}, {".gitignore": "", ".env": "MODEL=b"}, "`.env` changed"),
        (lambda at: {}, {".env.example": "MODEL=b"}, "`.env.example` changed"),
        (lambda at: {}, {"prompt": "new"}, "the variable `PROMPT` leads into the checkout"),
    ],
)
def test_what_the_commits_themselves_let_through(project, base, head, why):
    project.commits(base(project.path), head)
    project.variables |= {"GITHUB_WORKSPACE": str(project.path), "PROMPT": f"{project.path}/prompt"}
    assert project.doubt().startswith(why)


def node_files(value, **manifest):
    return {
        "package.json": json.dumps({"name": "app", **manifest}),
        "agent.js": "console.log(require('@shop/lib'))",
        "lib/package.json": json.dumps({"name": "@shop/lib", "version": "1.0.0"}),
        "lib/index.js": f"module.exports = {value!r}",
    }


@needs_npm
def test_a_workspace_link_blames_and_never_excuses_until_the_base_installs_its_own(project):
    project.commits(*(node_files(side, workspaces=["lib"]) for side in ("base", "head")))
    project.sh("npm install")
    before = contents(project.path)
    with project.control(NODE) as base:
        assert base.why == "the link `node_modules/@shop/lib` leads into the checkout"
        assert project.sh("node agent.js", base) == "base"
    with project.control(NODE.replace(build="npm install")) as base:
        assert (project.sh("node agent.js", base), base.why) == ("base", None)
    assert contents(project.path) == before


@needs_npm
def test_a_global_install_is_the_bases_own(project):
    program = "#!/bin/sh\necho {}"
    files = {"package.json": json.dumps({"name": "app", "version": "1.0.0", "bin": "app"})}
    project.commits(files | {"app": program.format("base")}, {"app": program.format("head")})
    shared = project.folder / "global"
    path = f"{shared}/bin:{project.variables['PATH']}"
    project.variables |= {"NPM_CONFIG_PREFIX": str(shared), "PATH": path}
    project.sh("npm link")
    assert project.doubt(CommandAgent(["app"])) == "the program `app` leads into the checkout"
    with project.control(CommandAgent(["app"], build="npm link")) as base:
        assert (project.sh("app", base), project.sh("app"), base.why) == ("base", "head", None)


def test_a_server_that_installs_first_does_not_get_the_pull_requests_environment(project):
    project.commits()
    project.venv(project.path / ".venv")
    with project.control(CommandAgent(["cat"], serve="uv sync && uv run serve")) as base:
        assert (base.root / ".venv/bin/python").parent.resolve() == base.root / ".venv/bin"


@needs_npm
def test_a_copy_of_the_repositorys_package_in_node_modules(project):
    needs = {"@shop/lib": "file:lib"}
    project.commits(*(node_files(side, dependencies=needs) for side in ("base", "head")))
    project.sh("npm install --install-links")
    assert project.doubt(NODE) == "this repository's `@shop/lib` is installed in `node_modules`"


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize("build", [None, "mkdir -p node_modules/.cache"])
def test_node_modules_are_borrowed_until_the_lock_file_changes(project, build):
    project.commits({"package.json": "{}", "package-lock.json": "1"})
    project.repo.write({"node_modules/dep/index.js": "", "node_modules/.bin/dep": Path("../dep")})
    with project.control(NODE.replace(build=build)) as base:
        assert (project.sh("node -p \"require.resolve('dep')\"", base), base.why) == (
            os.fspath(project.path / "node_modules/dep/index.js"),
            None,
        )
    project.repo.commit({"package-lock.json": "2"})
    why = project.doubt(NODE.replace(build=build))
    assert why == "`package-lock.json` changed, and the base borrows `node_modules`"
