"""The time that a reproduction took, kept across the commands that built it."""

import json
from pathlib import Path

from qgnn.errors import InputError
from qgnn.studies.reproduce.plan import Plan
from qgnn.studies.storage.run_store import replace_file

TIMES_FILE, FORMAT = "times.json", 1


def earlier_commands(out: Path) -> list[dict[str, object]]:
    path = out / TIMES_FILE
    try:
        log = json.loads(path.read_bytes())
        if log["format"] != FORMAT:
            raise ValueError(f"it has format {log['format']}, and this qgnn reads format {FORMAT}")
        return list(log["commands"])
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot read {path}: {error}. Move it away; no result is stored in it") from error


def record(out: Path, plan: Plan, seconds: float, from_empty: bool) -> str:
    """Add this command to the folder's log, and give a sentence for the page."""
    command = {"exhibits": plan.exhibits, "quick": plan.quick, "from_empty": from_empty, "seconds": seconds}
    log = {"format": FORMAT, "commands": [*earlier_commands(out), command]}
    replace_file(out / TIMES_FILE, json.dumps(log, indent=1))
    start = (
        "from an empty folder"
        if from_empty
        else f"reusing any runs already there ({TIMES_FILE} has earlier times)"
    )
    return f"The sweeps took {duration(seconds)}, {start}."


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
