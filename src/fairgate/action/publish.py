from fairgate.action.modes import publish as main

__all__ = ["main"]
