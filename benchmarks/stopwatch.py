"""The wall time and peak memory of a command.

A child's peak starts from its parent's size, so the command is started from this file, run as a small script.
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path


def peak_memory(who: int = resource.RUSAGE_SELF) -> float:
    """Resident bytes."""
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def time_qgnn(folder: str | Path, *words: str, **environment: str) -> tuple[float, float]:
    """Seconds, and the peak memory of its largest process, for ``qgnn WORDS`` run in ``folder``."""
    command = [sys.executable, "-I", __file__, sys.executable, "-m", "qgnn", *words]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"qgnn {' '.join(words)} failed:\n{done.stderr}")
    seconds, size = map(float, done.stdout.split())
    return seconds, size


if __name__ == "__main__":
    start = time.perf_counter()
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    print(time.perf_counter() - start, peak_memory(resource.RUSAGE_CHILDREN))
