"""``qgnn tune``."""

import argparse
import shlex
import sys

from qgnn.studies.sweep.command import add_runner_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        required=True,
        help="a run config's file, or the name of a bundled one; may be repeated",
    )
    add_runner_arguments(parser)
    parser.add_argument(
        "--choose",
        default="beta",
        help="beta, the noise rate (default); scale, to learn whether the config's noise is below, at or "
        "past the optimum; or sigma, the programming strength on that noise",
    )
    parser.add_argument("--values", type=_numbers, metavar="A,B,…", help="the candidates; 0 is always added")
    parser.add_argument(
        "--metric",
        metavar="NAME",
        help="what to optimise: mse (default), rmse, mae or r2; for classes loss (default), accuracy or auc",
    )
    parser.add_argument("--folds", type=int, default=5, help="folds of the training set (default: 5)")
    parser.add_argument("--repeats", type=int, default=2, help="shuffles, each with a new seed (default: 2)")
    parser.epilog = "Any other --key=value changes the config, as for qgnn fit."
    parser.set_defaults(overrides=[])


def run(args: argparse.Namespace) -> int:
    from qgnn.runs import CommandSettings
    from qgnn.studies.scheduling.runner import Runner
    from qgnn.studies.tune import output, wording
    from qgnn.studies.tune.study import tune
    from qgnn.studies.validation.cross_validation import CrossValidation

    runner = Runner(args.out, args.workers, args.scheduler)
    validation = CrossValidation(args.folds, args.repeats)
    with CommandSettings("fit", args.config, None, args.overrides).running() as config, runner:
        given = runner.planner.trial(config.as_dict(), {})
        output.check_folder(args.out)
        result = tune(runner, given, validation, args.choose, args.values or (), args.metric)
        output.write_result(result, args.out)
    choice = result.choice
    paragraphs = [
        *map(wording.as_text, wording.scan_tables(choice)),
        "\n".join([*wording.answer(choice), wording.forecast(choice)]),
        wording.as_text(wording.comparison_table(result)),
        "\n".join(wording.verdict(result)),
        f"Config: qgnn fit -c {shlex.quote(str(args.out / output.CONFIG))}\n"
        f"Model:  {args.out / output.MODEL}\nReport: {args.out / output.PAGE}",
    ]
    print("\n\n".join(paragraphs))
    for line in wording.failures(result):
        print(line, file=sys.stderr)
    return 1 if result.failures else 0


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in text.strip("[]").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers with commas between them; got {text!r}") from None
