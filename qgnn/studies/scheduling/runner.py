"""Computes the trials that a store lacks: stacks them, feeds the workers, and retries what fails."""

from __future__ import annotations

import itertools
import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from joblib import cpu_count
from tqdm import tqdm

from qgnn.errors import InputError, check_integer
from qgnn.studies.scheduling.loaded_data import LoadedData
from qgnn.studies.scheduling.stack_sizes import Workload, stack_sizes
from qgnn.studies.scheduling.trials import Group, Trial
from qgnn.studies.storage.run_store import CONFIG, RunStore
from qgnn.studies.workers.job import Failed, Parcel, Trained, describe_error
from qgnn.studies.workers.local import Crashed, LocalPool, Pool, Progress

MAX_WORKERS = 1024


@dataclass(eq=False)
class _Stack:
    trials: list[Trial]
    workload: Workload
    crashed: bool = False
    shown: float = 0.0  # its part of the progress bar so far

    @property
    def seconds(self) -> float:
        return self.workload.seconds(len(self.trials))


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor is a thread, and workers are forked


class Runner:
    """As a context manager it holds the folder's lock and keeps its workers between calls of ``compute``."""

    def __init__(self, out: Path, workers: int | None = None, scheduler: str | None = None) -> None:
        if workers is not None:
            check_integer("--workers", workers, most=MAX_WORKERS)
            if scheduler is not None:
                raise InputError("give --workers or --scheduler, not both: a cluster has its own workers")
        self.store, self.data = RunStore(out), LoadedData()
        self._workers, self._scheduler = workers, scheduler
        self._pool: Pool | None = None
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        self._resources.enter_context(self.store.locked())
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def check_any_can_run(self, trials: Iterable[Trial]) -> None:
        """Refuse work of which nothing has finished and nothing can start, as with a missing data file."""
        reasons = []
        for members in _stackable_together(trials):
            if any(self.store.summary(trial.id) for trial in members):
                return
            try:
                self._workload(members[0].group)
                return
            except Exception as error:
                reasons.append(describe_error(error))
        if reasons:
            raise InputError(reasons[0])

    def compute(self, trials: Iterable[Trial], label: str = "Training") -> dict[str, str]:
        """Train whichever trials have not finished, and return the reason for each id that failed."""
        distinct: dict[str, Trial] = {}
        for trial in trials:
            distinct.setdefault(trial.id, trial)
        pending = {run_id for run_id in distinct if self.store.summary(run_id) is None}
        failures: dict[str, str] = {}
        if not pending:
            return failures
        groups = []
        for members in _stackable_together(distinct.values()):
            try:
                groups.append(_Stack(members, self._workload(members[0].group)))
            except Exception as error:
                failures |= {trial.id: describe_error(error) for trial in members if trial.id in pending}
        if pending := pending - failures.keys():
            pool = self._open_pool(distinct.values())
            stacks = _stacks_left(groups, pending, pool.size)
            failures |= self._train(pool, stacks, label, len(distinct) - len(pending), len(distinct))
        return failures

    def _workload(self, group: Group) -> Workload:
        with group.user_code.running():
            return self.data.workload(group)

    def _parcel(self, trials: list[Trial], remote: bool) -> Parcel:
        code = trials[0].group.user_code
        with code.running():
            return Parcel.pack(self.data.job(trials, remote), code)

    def _open_pool(self, trials: Iterable[Trial]) -> Pool:
        if self._pool is None:
            if self._scheduler is not None:
                from qgnn.studies.workers.cluster import ClusterPool

                self._pool = ClusterPool(self._scheduler)
            else:
                on_cpu = all(trial.group.config["trainer"].get("accelerator") == "cpu" for trial in trials)
                # A forked worker has nothing left to import, but cannot use a GPU that its parent touched.
                fork = on_cpu and sys.platform == "linux"
                self._pool = LocalPool(self._workers or (cpu_count() if on_cpu else 1), fork)
            self._resources.callback(self._pool.close)
        return self._pool

    def _train(self, pool: Pool, stacks: list[_Stack], label: str, done: int, total: int) -> dict[str, str]:
        queue = deque(sorted(stacks, key=lambda stack: -stack.seconds))
        failures: dict[str, str] = {}
        with _Bar(
            total=sum(stack.seconds for stack in stacks),
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left",
            desc=f"{label}: {done}/{total} runs",
            smoothing=0,
            miniters=0,
            mininterval=0.5 if sys.stderr.isatty() else 15,
        ) as bar:
            while done < total:
                while queue and pool.has_room():
                    stack = queue.popleft()
                    try:
                        pool.submit(stack, self._parcel(stack.trials, pool.remote))
                    except Exception as error:
                        failures |= {trial.id: describe_error(error) for trial in stack.trials}
                        done += len(stack.trials)
                for stack, event in pool.events() if done < total else ():
                    if isinstance(event, Trained):
                        self._keep(stack.trials, event.files)
                        done += len(stack.trials)
                    elif isinstance(event, Failed | Crashed):
                        retries = _retries(stack, event)
                        queue.extendleft(retries)
                        bar.total += sum(retry.seconds for retry in retries)
                        if not retries:
                            failures[stack.trials[0].id] = event.reason
                            done += 1
                    shown = stack.seconds * (min(event.fraction, 1) if isinstance(event, Progress) else 1)
                    bar.set_description_str(f"{label}: {done}/{total} runs", refresh=False)
                    bar.update(min(shown - stack.shown, (bar.total - bar.n) * (1 - 1e-9)))
                    stack.shown = shown
        return failures

    def _keep(self, trials: list[Trial], files: Iterable[Mapping[str, bytes]]) -> None:
        self.store.add(
            {
                trial.id: {CONFIG: json.dumps(trial.config).encode(), **contents}
                for trial, contents in zip(trials, files, strict=True)
            }
        )


def _stackable_together(trials: Iterable[Trial]) -> Iterator[list[Trial]]:
    groups: dict[tuple[str, int], list[Trial]] = {}
    for trial in trials:
        groups.setdefault((trial.group.key, trial.fold.parts if trial.fold else 0), []).append(trial)
    for members in groups.values():
        # Members of one seed and fold see the same batches, which lets the simulator vectorise across them.
        yield sorted(members, key=lambda trial: (trial.seed or 0, trial.fold or ()))


def _stacks_left(groups: list[_Stack], pending: set[str], workers: int) -> list[_Stack]:
    """Cut all the runs, finished or not, so that a resumed sweep trains the stacks that it would have.

    Rounding may depend on a member's place in its stack. Only what a wider grid adds is cut anew.
    """
    stacks, leftovers = [], []
    for group, parts in zip(groups, _cut(groups, workers), strict=True):
        rest = []
        for part in parts:
            unfinished = [trial for trial in part.trials if trial.id in pending]
            if len(unfinished) == len(part.trials):
                stacks.append(part)
            else:
                rest += unfinished
        if rest:
            leftovers.append(_Stack(rest, group.workload))
    return [*stacks, *itertools.chain.from_iterable(_cut(leftovers, workers))]


def _cut(groups: list[_Stack], workers: int) -> Iterator[list[_Stack]]:
    sizes = stack_sizes([(group.workload, len(group.trials)) for group in groups], workers)
    for group, counts in zip(groups, sizes, strict=True):
        trials = iter(group.trials)
        yield [_Stack(list(itertools.islice(trials, count)), group.workload) for count in counts]


def _retries(stack: _Stack, event: Failed | Crashed) -> list[_Stack]:
    """After a first crash the same stack; otherwise its halves, until the run at fault stands alone."""
    if isinstance(event, Crashed) and not stack.crashed:
        return [_Stack(stack.trials, stack.workload, crashed=True)]
    half = len(stack.trials) // 2
    return [_Stack(part, stack.workload) for part in (stack.trials[:half], stack.trials[half:]) if half]
