"""Keys, which keep apart the baselines and comments of several manifests or matrix jobs."""

import hashlib
import os
import re

from fairgate.model.errors import UsageError

NAMESPACE = "refs/notes/fairgate/"

# No slash, so no key's ref is a folder of another's. No `--`, which would end an HTML comment.
_SAFE_KEY = re.compile(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*(?<!\.lock)")
_SAFE_REF = re.compile(r"refs(/\w[\w-]*(\.[\w-]+)*(?<!\.lock)){2,}", re.ASCII)
_LONGEST_KEY = 64


def default_key(manifest: str) -> str:
    """The key of the manifest at this POSIX path from the repository's root."""
    if manifest == "fairgate.yml":
        return "default"
    return _slug(re.sub(r"(/fairgate)?\.ya?ml$", "", manifest), manifest)


def normalise_key(key: str) -> str:
    """The key if it is safe in a ref and in a comment marker, else a safe one that is its own."""
    if not key.strip():
        raise UsageError("the key is empty")
    return key if len(key) <= _LONGEST_KEY and _SAFE_KEY.fullmatch(key) else _slug(key, key)


def notes_ref(key: str, chosen: str | None = None) -> str:
    """No two keys share a ref, where each would overwrite the other's records."""
    key = normalise_key(key)
    if chosen:
        return chosen if key == "default" else f"{chosen}-{key}"
    return NAMESPACE + key


def check_ref(ref: str) -> str:
    if not _SAFE_REF.fullmatch(ref):
        raise UsageError(f"baselines need a whole ref such as refs/notes/evals, not {ref!r}")
    return ref


def _slug(readable: str, unique: str) -> str:
    digest = hashlib.sha256(os.fsencode(unique)).hexdigest()[:8]
    words = "-".join(re.findall("[A-Za-z0-9]+", readable))
    return f"{words[len(digest) + 1 - _LONGEST_KEY :]}-{digest}".lstrip("-")
