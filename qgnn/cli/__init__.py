"""The ``qgnn`` command. Only the chosen subcommand's module is imported, and torch only when it runs."""

import argparse
import atexit
import codecs
import gc
import io
import logging
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from qgnn.errors import InputError

_COMMANDS = {
    "fit": ("qgnn.cli.run_options", "Train one model, or resume from a checkpoint."),
    "validate": ("qgnn.cli.run_options", "Evaluate a checkpoint on the validation split."),
    "test": ("qgnn.cli.run_options", "Evaluate a checkpoint on the test split."),
    "predict": ("qgnn.cli.run_options", "Write a checkpoint's predictions for a CSV or TSV file."),
    "sweep": ("qgnn.studies.sweep.command", "Train a grid of runs."),
    "report": ("qgnn.studies.report.command", "Draw a sweep's figures and HTML page."),
    "reproduce": ("qgnn.studies.reproduce.command", "Recompute the paper's figures and check its claims."),
    "tune": ("qgnn.studies.tune.command", "Choose the noise level by cross-validation."),
    "budget": ("qgnn.studies.budget.command", "Map where a run's noise hurts and where it helps."),
}
_REFUSED, _INTERRUPTED = 2, 130
_SIGNS = {"−": "-", "±": "+/-", "≈": "~", "≤": "<=", "≥": ">=", "→": "->", "²": "^2", "…": "...", "×": "x"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    if argv is None:
        _collect_garbage_rarely()
    _print_in_any_encoding()
    try:
        with _data_notes_shown():
            return _dispatch(list(sys.argv[1:] if argv is None else argv), owns_process=argv is None)
    except (InputError, OSError) as error:
        print(f"qgnn: error: {error}", file=sys.stderr)
        return _REFUSED if isinstance(error, InputError) else 1
    except KeyboardInterrupt as interruption:
        print("\nqgnn: interrupted", *getattr(interruption, "__notes__", ()), sep="\n", file=sys.stderr)
        return _INTERRUPTED


def _dispatch(words: list[str], owns_process: bool) -> int:
    parser = argparse.ArgumentParser(
        prog="qgnn",
        description="Noisy hybrid quantum machine learning. `qgnn COMMAND --help` describes a command.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show qgnn's version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (module, description) in _COMMANDS.items():
        command = commands.add_parser(name, help=description, description=description, allow_abbrev=False)
        if words[:1] == [name]:
            import_module(module).add_arguments(command)
    args, unknown = parser.parse_known_args(words, argparse.Namespace(owns_process=owns_process))
    if hasattr(args, "overrides"):
        args.overrides = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if args.version:
        print("qgnn", import_module("importlib.metadata").version("qgnn"))
        return 0
    if args.command is None:
        parser.print_help()
        return _REFUSED
    return import_module(_COMMANDS[args.command][0]).run(args)


def _collect_garbage_rarely() -> None:
    """Importing torch makes a million lasting objects, which the collector would walk again and again."""
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)


def _print_in_any_encoding() -> None:
    """Where the console's encoding has no β, as cp1252 has not, it gets "beta"."""
    codecs.register_error("qgnn.spell", _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="qgnn.spell")


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    name = unicodedata.name(character, "")
    if name.startswith("GREEK") and " LETTER " in name:
        return name.partition(" LETTER ")[2].lower(), error.start + 1
    return _SIGNS.get(character, ascii(character)[1:-1]), error.start + 1


@contextmanager
def _data_notes_shown() -> Iterator[None]:
    """Datamodules log the rows that they leave out."""
    logger, handler = logging.getLogger("datamodules"), logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
