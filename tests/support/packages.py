"""Python projects that pip can install with no index."""

BACKEND = """\
import os, pathlib, zipfile

def wheel(folder, files):
    name, version = pathlib.Path("NAME").read_text().split()
    info = f"{name}-{version}.dist-info"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[f"{info}/entry_points.txt"] = f"[console_scripts]\\n{name} = {name}:main\\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{folder}/{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return os.path.basename(archive.filename)

def build_wheel(folder, *_, **__):
    return wheel(folder, {file.name: file.read_text() for file in pathlib.Path("src").glob("*.py")})

def build_editable(folder, *_, **__):
    return wheel(folder, {"_source.pth": os.path.abspath("src")})
"""


def package(name, value, version="1"):
    """The files of a Python project whose module has this `VALUE`, and whose script prints it."""
    return {
        "NAME": f"{name} {version}",
        "backend.py": BACKEND,
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
        f'backend-path = ["."]\n[project]\nname = "{name}"\nversion = "{version}"\n',
        f"src/{name}.py": f"VALUE = {value!r}\ndef main(): print(VALUE)\n",
    }
