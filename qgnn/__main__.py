import sys
from pathlib import Path

from qgnn.cli import main

if __name__ == "__main__":
    if sys.path[0] == str(Path.cwd()) != str(Path(__file__).parents[1]):
        # `python -m` puts the current folder first, where a user's callbacks.py would hide ours.
        del sys.path[0]
    sys.exit(main())
