"""The time that a reproduction took, kept across the commands that built it."""

import json
from pathlib import Path

from qgnn.studies.reproduce.plan import Plan
from qgnn.studies.storage.ownership import replace_file
from qgnn.studies.storage.run_store import FORMAT, read_versioned

TIMES_FILE = "times.json"


def earlier_commands(out: Path) -> list[dict[str, object]]:
    log = read_versioned(out / TIMES_FILE, "commands", "move it away, since no result is stored in it")
    return log["commands"] if log else []


def record(out: Path, plan: Plan, seconds: float, from_empty: bool) -> str:
    """Add this command to the folder's log, and give a sentence for the page."""
    command = {"exhibits": plan.exhibits, "quick": plan.quick, "from_empty": from_empty, "seconds": seconds}
    log = {"format": FORMAT, "commands": [*earlier_commands(out), command]}
    replace_file(out / TIMES_FILE, json.dumps(log, indent=1))
    reusing = f"reusing any runs already there ({TIMES_FILE} has earlier times)"
    return f"The sweeps took {duration(seconds)}, {'from an empty folder' if from_empty else reusing}."


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
