"""The workers of a Dask cluster. They need qgnn installed, and none of this machine's files."""

import multiprocessing
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from qgnn.errors import InputError
from qgnn.processes import use_one_thread
from qgnn.studies.workers.job import Failed, Job, Message, Trained, describe_error

_CONNECT_SECONDS = 10
_ONE_AT_A_TIME = threading.Lock()  # training seeds the process's global generators


class ClusterWorkers:
    """Used as ``LocalWorkers`` are. Dask itself moves the job of a lost worker to another."""

    remote = True

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'qgnn[cluster]'") from None
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler: no Dask scheduler answers at {address} ({error})") from error
        self._finished = distributed.as_completed(loop=self._client.loop)
        self._tickets: dict[Any, Any] = {}
        if not self._client.nthreads():
            print(f"Waiting for a worker to join {address}", file=sys.stderr)
            self._client.wait_for_workers(1)
        self.size = self._workers_now = len(self._client.nthreads())

    def has_room(self) -> bool:
        # Jobs in reserve keep new workers busy, and tell an adaptive cluster to grow.
        return len(self._tickets) < 2 * self._workers_now + 2

    def submit(self, ticket: Any, job: Job) -> None:
        with warnings.catch_warnings():
            # Data inside the task survives the loss of any worker; scattered data would not.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(run_on_worker, job, version("qgnn"), pure=False)
        self._tickets[future] = ticket
        self._finished.add(future)

    def messages(self) -> list[tuple[Any, Message]]:
        from distributed import KilledWorker

        future = next(self._finished)
        try:
            self._workers_now = len(self._client.nthreads())
            message = future.result()
        except KilledWorker:
            message = Failed("it killed every worker that tried it, perhaps out of memory", crashed=True)
        except Exception as error:
            raise InputError(
                f"the cluster failed ({describe_error(error)}). Its workers need this version of qgnn. "
                "Finished runs are kept, and the same command goes on from them."
            ) from error
        return [(self._tickets.pop(future), message)]

    def close(self) -> None:
        self._client.close()


def run_on_worker(job: Job, sender_version: str) -> Trained | Failed:
    if sender_version != version("qgnn"):
        raise InputError(f"a worker has qgnn {version('qgnn')}, not {sender_version}")
    with _ONE_AT_A_TIME, _loader_processes_allowed():
        use_one_thread()
        return job.run()


@contextmanager
def _loader_processes_allowed() -> Iterator[None]:
    """Dask's workers are daemons, which may start no process. Only a fork keeps the user's modules."""
    process = multiprocessing.current_process()
    daemon, method = process.daemon, multiprocessing.get_start_method(allow_none=True)
    process.daemon = False
    multiprocessing.set_start_method("fork" if sys.platform == "linux" else method, force=True)
    try:
        yield
    finally:
        process.daemon = daemon
        multiprocessing.set_start_method(method, force=True)
