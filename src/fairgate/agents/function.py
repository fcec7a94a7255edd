from fairgate.agents.python import FunctionAgent

__all__ = ["FunctionAgent"]
