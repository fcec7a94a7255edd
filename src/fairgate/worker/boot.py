"""The script that the agent's interpreter is started with."""

import os
import sys
from importlib import import_module
from types import ModuleType

if __name__ == "__main__":
    # Under a private name, so that the project and this package cannot shadow one another.
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    package = sys.modules["_fairgate_worker"] = ModuleType("_fairgate_worker")
    package.__path__ = [folder]
    import_module("_fairgate_worker.forking").main()
