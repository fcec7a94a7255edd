from fairgate.action.modes import main

__all__ = ["main"]
