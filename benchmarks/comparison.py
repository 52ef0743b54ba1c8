"""Runs contenders on the same cases, one process after another, and compares their times and answers."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.contenders import QGNN, Contender, Timing
from benchmarks.isolation import Finished, Stopped, isolated
from benchmarks.problems import Case
from benchmarks.tables import duration, memory, print_table, ratio

TOLERANCE = 1e-9
_COLUMNS = (
    "Work",
    "Simulator",
    "First call",
    "Steady state",
    "Against qgnn",
    "Peak memory",
    "Largest difference",
)
_NOTE = (
    "Times are of forward and backward, the median over changing batches. The first call includes tracing, "
    "planning and compiling, or loading qgnn's cached kernels. Peak memory is the whole process's, imports "
    "included. The difference is from qgnn's predictions and gradient. † Timed on that many samples, and "
    "extrapolated in proportion; the first call is for those samples alone."
)


def compare(title: str, heats: Sequence[tuple[Case, Sequence[Contender]]], options: Namespace) -> bool:
    """Prints the table, and says whether every contender that finished agreed with qgnn and none failed."""
    faults: list[str] = []
    chosen = [(case, rivals) for case, rivals in heats if options.only in case.name]
    rows = (row for case, rivals in chosen for row in _rows(case, rivals, options, faults))
    print_table(title, _COLUMNS, rows, _NOTE)
    for fault in faults:
        print(f"\n**Fault:** {fault}", flush=True)
    return not faults


def _rows(
    case: Case, rivals: Sequence[Contender], options: Namespace, faults: list[str]
) -> Iterator[list[str]]:
    ours: Timing | None = None
    for contender in [QGNN, *rivals]:
        start = [case.name if contender is QGNN else "", contender.name]
        outcome = _run(contender, case, options)
        if isinstance(outcome, Stopped):
            if outcome.is_error or contender is QGNN:
                faults.append(f"{contender.name} on {case.name}: {outcome.reason}")
            yield [*start, "", outcome.reason, "", "", ""]
            continue
        timing: Timing = outcome.result
        ours = timing if contender is QGNN else ours
        step = timing.step * case.batch_size / timing.samples
        label = f" († {timing.samples})" if timing.samples < case.batch_size else ""
        against = difference = ""
        if ours and contender is not QGNN:
            gap = np.abs(np.concatenate(timing.answer) - np.concatenate(ours.answer)).max()
            against, difference = ratio(step / ours.step), f"{gap:.0e}"
            if not gap <= TOLERANCE:
                faults.append(f"{contender.name} differs from qgnn by {difference} on {case.name}")
        times = [duration(timing.first_call), duration(step) + label]
        yield [*start, *times, against, memory(outcome.peak_memory), difference]


def _run(contender: Contender, case: Case, options: Namespace) -> Finished | Stopped:
    if contender.missing:
        return Stopped(f"needs {', '.join(contender.missing)}: install qgnn[peers]")
    seconds = options.seconds * case.compilations
    return isolated(partial(contender.measure, case), seconds, options.gigabytes * 1e9)
