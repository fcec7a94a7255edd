"""The base's folder and environment, and whether they might hold the pull request's change."""

from fairgate.control.base_folder import BaseFolder

__all__ = ["BaseFolder"]
