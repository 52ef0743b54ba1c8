"""Computes the trials that a store lacks: stacks them, feeds the workers, and retries what fails."""

import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from joblib import cpu_count

from qgnn.errors import InputError, check_integer
from qgnn.processes import Bar
from qgnn.studies.scheduling.loaded_data import LoadedData
from qgnn.studies.scheduling.stack_sizes import Workload, stack_sizes
from qgnn.studies.scheduling.trials import Planner, Trial
from qgnn.studies.storage.run_store import RunStore
from qgnn.studies.workers.cluster import ClusterWorkers
from qgnn.studies.workers.job import Failed, Progress, Trained, describe_error
from qgnn.studies.workers.local import LocalWorkers

MAX_WORKERS = 1024
Workers = LocalWorkers | ClusterWorkers


@dataclass(eq=False)
class _Stack:
    trials: list[Trial]
    workload: Workload
    crashed: bool = False
    shown: float = 0.0  # its part of the progress bar so far

    @property
    def seconds(self) -> float:
        return self.workload.seconds(len(self.trials))


class Runner(ExitStack):
    """A context manager, which keeps its workers and the folder's lock between calls of ``compute``."""

    def __init__(self, out: Path, workers: int | None = None, scheduler: str | None = None) -> None:
        if workers is not None:
            check_integer("--workers", workers, most=MAX_WORKERS)
            if scheduler is not None:
                raise InputError("give --workers or --scheduler, not both: a cluster has its own workers")
        self.store, self.planner, self.data = RunStore(out), Planner(), LoadedData()
        self._count, self._scheduler = workers, scheduler
        self._workers: Workers | None = None
        super().__init__()

    def lock(self) -> None:
        """Makes the folder and keeps other studies out of it. Until then nothing is written."""
        self.enter_context(self.store.locked())

    def check_any_can_run(self, trials: Iterable[Trial]) -> None:
        """Refuse work of which nothing has finished and nothing can start, as with a missing data file."""
        reasons = []
        for members in _stackable_together(trials):
            try:
                if not any(self.store.summary(trial.id) for trial in members):
                    self.data.workload(members[0].group)
                return
            except Exception as error:
                reasons.append(describe_error(error))
        if reasons:
            raise InputError(reasons[0])

    def compute(self, trials: Iterable[Trial], label: str = "Training") -> dict[str, str]:
        """Train whichever trials have not finished, and return the reason for each id that failed."""
        self.lock()
        distinct: dict[str, Trial] = {}
        for trial in trials:
            distinct.setdefault(trial.id, trial)
        pending = {run_id for run_id in distinct if self.store.summary(run_id) is None}
        groups, failures = [], dict[str, str]()
        for members in _stackable_together(distinct.values()) if pending else ():
            try:
                groups.append(_Stack(members, self.data.workload(members[0].group)))
            except Exception as error:
                failures |= {trial.id: describe_error(error) for trial in members if trial.id in pending}
        if pending := pending - failures.keys():
            workers = self._workers = self._workers or self._start_workers(distinct.values())
            stacks = _stacks_left(groups, pending, workers.size)
            failures |= self._train(workers, stacks, label, len(distinct))
        return failures

    def _start_workers(self, trials: Iterable[Trial]) -> Workers:
        if self._scheduler is not None:
            return self.enter_context(closing(ClusterWorkers(self._scheduler)))
        on_cpu = all(trial.base.trainer["accelerator"] == "cpu" for trial in trials)
        # A forked worker has nothing left to import, but cannot use a GPU that its parent touched.
        fork, count = on_cpu and sys.platform == "linux", self._count or (cpu_count() if on_cpu else 1)
        return self.enter_context(closing(LocalWorkers(count, fork)))

    def _train(self, workers: Workers, stacks: list[_Stack], label: str, total: int) -> dict[str, str]:
        queue = deque(sorted(stacks, key=lambda stack: -stack.seconds))
        failures, done = dict[str, str](), total - sum(len(stack.trials) for stack in stacks)
        with Bar(
            total=sum(stack.seconds for stack in stacks),
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left",
            desc=f"{label}: {done}/{total} runs",
            smoothing=0,
            miniters=0,
            mininterval=0.5 if sys.stderr.isatty() else 15,
        ) as bar:
            while done < total:
                while queue and workers.has_room():
                    stack = queue.popleft()
                    try:
                        workers.submit(stack, self.data.job(stack.trials, workers.remote))
                    except Exception as error:
                        failures |= {trial.id: describe_error(error) for trial in stack.trials}
                        done += len(stack.trials)
                for stack, news in workers.messages() if done < total else ():
                    if isinstance(news, Trained):
                        self.store.add([trial.id for trial in stack.trials], news.files)
                        done += len(stack.trials)
                    elif isinstance(news, Failed):
                        retries = _retries(stack, news)
                        queue.extendleft(retries)
                        bar.total += sum(retry.seconds for retry in retries)
                        if not retries:
                            failures[stack.trials[0].id] = news.reason
                            done += 1
                    shown = stack.seconds * (min(news.fraction, 1) if isinstance(news, Progress) else 1)
                    bar.set_description_str(f"{label}: {done}/{total} runs", refresh=False)
                    bar.update(min(shown - stack.shown, (bar.total - bar.n) * (1 - 1e-9)))
                    stack.shown = shown
        return failures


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
        untouched = [part for part in parts if all(trial.id in pending for trial in part.trials)]
        rest = [one for part in parts if part not in untouched for one in part.trials if one.id in pending]
        stacks += untouched
        leftovers += [_Stack(rest, group.workload)] if rest else []
    return [*stacks, *itertools.chain.from_iterable(_cut(leftovers, workers))]


def _cut(groups: list[_Stack], workers: int) -> Iterator[list[_Stack]]:
    sizes = stack_sizes([(group.workload, len(group.trials)) for group in groups], workers)
    for group, counts in zip(groups, sizes, strict=True):
        trials = iter(group.trials)
        yield [_Stack(list(itertools.islice(trials, count)), group.workload) for count in counts]


def _retries(stack: _Stack, news: Failed) -> list[_Stack]:
    """After a first crash the same stack; otherwise its halves, until the run at fault stands alone."""
    if news.crashed and not stack.crashed:
        return [_Stack(stack.trials, stack.workload, crashed=True)]
    half = len(stack.trials) // 2
    return [_Stack(part, stack.workload) for part in (stack.trials[:half], stack.trials[half:]) if half]
