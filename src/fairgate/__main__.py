import os
import sys

# `python -m` puts the checkout first, where a `json.py` of the user's would replace Python's own.
if sys.path[0] == os.getcwd():
    del sys.path[0]

from fairgate.cli import main

main()
