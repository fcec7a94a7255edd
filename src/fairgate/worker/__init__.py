"""Code that runs inside the agent's own interpreter.

fairgate need not be installed there, so this package keeps to Python 3.9, the standard library
and relative imports. The Python API uses the same modules to call functions in its own process.
"""
