"""``qgnn sweep``."""

import argparse
import sys
from pathlib import Path

_FAILURES_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", help="a sweep's YAML file, or the name of a bundled one")
    add_runner_arguments(parser)
    parser.add_argument(
        "--controls",
        action=argparse.BooleanOptionalAction,
        help="add the noiseless model with tuned weight decay to the cheap controls, or fit none at all",
    )
    parser.epilog = "Any other --key=value changes the base config or, for a key of the grid, its values."
    parser.set_defaults(overrides=[])


def add_runner_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="where results go; runs already there are reused",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", type=int, metavar="N", help="worker processes (default: one for each core)"
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")


def run(args: argparse.Namespace) -> int:
    from qgnn.studies.sweep.spec import load_sweep, parse_overrides

    sweep = load_sweep(args.sweep, parse_overrides(args.overrides))

    from qgnn.studies.report.build import REPORT, write_report
    from qgnn.studies.report.page import check_page
    from qgnn.studies.sweep.engine import run_sweeps
    from qgnn.studies.sweep.results import count_runs

    check_page(args.out / REPORT)
    failures = run_sweeps({"": sweep}, args.out, args.workers, args.scheduler, args.controls)
    total = count_runs(args.out)
    for failure in failures[:_FAILURES_SHOWN]:
        print(f"Failed: {failure}", file=sys.stderr)
    if len(failures) > _FAILURES_SHOWN:
        print(f"and {len(failures) - _FAILURES_SHOWN} more in {args.out / 'failures.txt'}", file=sys.stderr)
    print(f"{total - len(failures)} of {total} runs finished: {args.out / 'results.csv'}")
    if len(failures) < total:
        print(f"Report: {write_report(args.out, echo=True)}")
    return 1 if failures else 0
