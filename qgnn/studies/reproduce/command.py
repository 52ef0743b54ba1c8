"""``qgnn reproduce --out DIR [--only fig1,table1] [--quick]``"""

import argparse
import sys
import time
from pathlib import Path

from qgnn.studies.sweep.command import add_runner_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_runner_arguments(parser)
    parser.add_argument(
        "--only", metavar="NAMES", help="some of fig1 to fig11 and table1, separated by commas"
    )
    parser.add_argument(
        "--quick", action="store_true", help="small grids and short training, for a first look"
    )
    parser.add_argument(
        "--pcqm-root",
        type=Path,
        default=Path("data"),
        metavar="DIR",
        help="the folder that holds pcqm4m-v2/ (default: data); nothing is downloaded",
    )


def run(args: argparse.Namespace) -> int:
    started = time.monotonic()
    from qgnn.studies.reproduce.plan import make_plan

    plan = make_plan(args.only, args.quick, args.pcqm_root.expanduser())
    if plan.pcqm_note:
        print(plan.pcqm_note, flush=True)

    from qgnn.studies.reproduce import build, timing
    from qgnn.studies.sweep.engine import run_sweeps

    timing.earlier_commands(args.out)  # an unreadable log is refused now, not after an hour
    build.check_folder(plan, args.out)
    from_empty = not any(args.out.glob("*"))
    failures = run_sweeps(plan.sweeps, args.out, workers=args.workers, scheduler=args.scheduler)
    took = timing.record(args.out, plan, time.monotonic() - started, from_empty)
    verdicts = build.write_reproduction(plan, args.out, took)

    for verdict in verdicts:
        print(f"{verdict.claim.exhibit:7}{verdict.outcome:14}{verdict.claim.statement}")
    if plan.quick:
        print(build.QUICK)
    print(f"{build.tally(verdicts)} Took {timing.duration(time.monotonic() - started)} in all.")
    print(f"Report: {args.out / build.REPORT}")
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0
