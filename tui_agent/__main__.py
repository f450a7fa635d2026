import os
import sys

# `python -m` puts the current folder first, where a project's json.py would run in the place of Python's own.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from tui_agent.cli.main import main

raise SystemExit(main())
