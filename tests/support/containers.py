"""Build this repository's image and run it, with Docker or, where there is none, buildah."""

import json
import os
import shutil
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
IMAGE = "localhost/fairgate-check"
WORKSPACE = "/github/workspace"


def _output(*argv):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def _options(mounts, variables):
    return [
        *(f"--volume={outside}:{inside}" for outside, inside in mounts.items()),
        *(f"--env={name}={value}" for name, value in variables.items()),
    ]


class Docker:
    def fetch_base(self):
        first = (REPOSITORY / "Dockerfile").read_text().split("ARG BASE=")[1]
        self.base = first.splitlines()[0]
        _output("docker", "pull", self.base)

    def build(self):
        _output("docker", "build", "--no-cache", f"--tag={IMAGE}", REPOSITORY)

    @contextmanager
    def command(self, mounts, variables, *, image=IMAGE, argv=()):
        """The argv that runs the image's entry point, or else `argv`."""
        # The runner gives it a network of its own, from which the fake could not be reached.
        run = ["docker", "run", "--rm", "--network=host", f"--workdir={WORKSPACE}"]
        entry = [f"--entrypoint={argv[0]}"] if argv else []
        yield [*run, *_options(mounts, variables), *entry, image, *argv[1:]]


class Buildah:
    base = "localhost/fairgate-base"
    _folder = REPOSITORY / ".cache" / "image"
    _buildah = ("buildah", f"--root={_folder}/storage", f"--runroot={_folder}/run")

    def fetch_base(self):
        """Stands in for python:3.13-slim: Debian 13, Python 3.13, pip, and no bytecode."""
        if self.base in self._do("images"):
            return
        root = self._folder / "root"
        shutil.rmtree(root, ignore_errors=True)
        packages = "--include=python3,python3-pip,python-is-python3,ca-certificates"
        _output("debootstrap", "--variant=minbase", packages, "trixie", root)
        unwanted = ["var/cache/apt/archives/*.deb", "var/lib/apt/lists/*_*", "usr/**/*.pyc"]
        for pattern in [*unwanted, "usr/lib/python3*/EXTERNALLY-MANAGED"]:
            for file in list(root.glob(pattern)):
                file.unlink()
        # As there, apt keeps no cache of its lists.
        no_cache = 'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache ""; Acquire::Languages "none";'
        (root / "etc/apt/apt.conf.d/no-cache").write_text(no_cache)
        # It trusts what this machine trusts, which may be a proxy.
        bundle = "/etc/ssl/certs/ca-certificates.crt"
        shutil.copy(ssl.get_default_verify_paths().cafile or bundle, f"{root}{bundle}")
        path = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
        with self._container("scratch") as container:
            self._do("add", container, root, "/")
            self._do("config", f"--env=SSL_CERT_FILE={bundle}", f"--env=PATH={path}", container)
            self._do("commit", "--quiet", container, self.base)
        shutil.rmtree(root)

    def build(self):
        options = ["--isolation=chroot", "--pull-never", "--jobs=2", f"--tag={IMAGE}"]
        self._do("build", *options, f"--build-arg=BASE={self.base}", REPOSITORY)
        self._do("rmi", "--prune")

    @contextmanager
    def command(self, mounts, variables, *, image=IMAGE, argv=()):
        config = json.loads(self._do("inspect", "--type=image", image))["OCIv1"]["config"]
        run = [*self._buildah, "run", "--isolation=chroot", f"--workingdir={WORKSPACE}"]
        with self._container(image) as container:
            argv = argv or config["Entrypoint"] + config["Cmd"]
            yield [*run, *_options(mounts, variables), container, "--", *argv]

    @contextmanager
    def _container(self, image):
        container = self._do("from", "--pull-never", image)
        try:
            yield container
        finally:
            self._do("rm", container)

    def _do(self, *arguments):
        return _output(*self._buildah, *arguments)


def chosen_engine():
    return {"docker": Docker, "buildah": Buildah}[os.environ["FAIRGATE_TEST_ENGINE"]]()


def megabytes(engine, image):
    """The size of an image's files, unpacked."""
    du = ["du", "--summarize", "--one-file-system", "--bytes", "/"]
    with engine.command({}, {}, image=image, argv=du) as argv:
        return int(_output(*argv).split()[0]) / 1e6
