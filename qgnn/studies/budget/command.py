"""``qgnn budget``."""

import argparse
import sys
from pathlib import Path

from qgnn.studies.sweep.command import add_runner_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ckpt_path", type=Path, required=True, help="a checkpoint or a run's folder")
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        help="settings that the checkpoint lacks; may be repeated",
    )
    add_runner_arguments(parser)
    parser.add_argument(
        "--protect",
        type=int,
        metavar="K",
        help="retrain without the noise of the K most harmful locations, and without that of K random ones",
    )
    parser.add_argument("--seeds", type=int, default=6, help="how many to retrain with (default: 6)")
    parser.add_argument("--draws", type=int, default=3, help="random sets for each seed (default: 3)")
    parser.epilog = "Any other --key=value changes the run's config, such as --model.noise.scale=2."
    parser.set_defaults(overrides=[])


def run(args: argparse.Namespace) -> int:
    from qgnn.runs import CommandSettings, SavedRun
    from qgnn.studies.budget import output, wording
    from qgnn.studies.budget.measuring import measure_budget
    from qgnn.studies.budget.protection import Plan, protect
    from qgnn.studies.scheduling.runner import Runner
    from qgnn.studies.tune.wording import as_text

    saved, runner = SavedRun.load(args.ckpt_path), Runner(args.out, args.workers, args.scheduler)
    plan = None if args.protect is None else Plan(args.protect, args.seeds, args.draws)
    output.check_folder(args.out)
    with CommandSettings("fit", args.config, saved, args.overrides).running() as config, runner:
        budget = measure_budget(config, saved)
        tables = [*(wording.extremes(budget, sign, 5) for sign in (1, -1)), wording.sums(budget, "gate")]
        if len((by_source := wording.sums(budget, "source")).rows) > 1:
            tables.append(by_source)
        paragraphs = ["\n".join([*budget.routes, *wording.answer(budget)])]
        paragraphs += [f"{table.caption}\n{as_text(table)}" for table in tables if table.rows]
        print("\n\n".join([*paragraphs, wording.FIXED_WEIGHTS]), end="\n\n", flush=True)
        protection = protect(runner, config, budget, plan) if plan else None
        runner.lock()
        output.write_result(budget, protection, args.out)
    if protection:
        print(as_text(wording.arms(protection)), "\n".join(wording.verdict(budget, protection)), "", sep="\n")
        for line in wording.failures(protection):
            print(line, file=sys.stderr)
    print(f"Table:  {args.out / output.LOCATIONS}\nReport: {args.out / output.PAGE}")
    return 1 if protection and protection.failures else 0
