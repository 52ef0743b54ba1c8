"""Worker processes on this machine."""

import contextlib
import multiprocessing
import pickle
import time
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from qgnn.processes import become_worker
from qgnn.studies.workers.job import Failed, Job, Message, Progress

_PROGRESS_INTERVAL = 0.5


class LocalWorkers:
    """Up to ``size`` single-threaded processes, which outlive their jobs but never their parent.

    The standard library's pools cannot tell which job a dead worker held, and give up on all the others.
    """

    remote = False

    def __init__(self, size: int, fork: bool) -> None:
        self.size = size
        self._context: Any = multiprocessing.get_context("fork" if fork else "spawn")
        self._processes: dict[Connection, BaseProcess] = {}
        self._tickets: dict[Connection, Any] = {}

    def has_room(self) -> bool:
        return len(self._tickets) < self.size

    def submit(self, ticket: Any, job: Job) -> None:
        idle = (pipe for pipe in self._processes if pipe not in self._tickets)
        pipe = next(idle, None) or self._start_worker()
        self._tickets[pipe] = ticket
        # A dead worker shows up in messages(). Pipe.send would move tensors to shared memory.
        with contextlib.suppress(ConnectionError):
            pipe.send_bytes(pickle.dumps(job))

    def messages(self) -> list[tuple[Any, Message]]:
        """Wait for news of the submitted jobs, each given with its ticket."""
        ready = wait(list(self._tickets))
        return [
            (ticket, self._receive(pipe)) for pipe, ticket in list(self._tickets.items()) if pipe in ready
        ]

    def close(self) -> None:
        for pipe in list(self._processes):
            self._stop_worker(pipe)

    def _receive(self, pipe: Connection) -> Message:
        try:
            message = pipe.recv()
        except (EOFError, OSError):
            code = self._stop_worker(pipe)
            hint = ", perhaps out of memory" if code == -9 else ""
            message = Failed(f"its worker died (exit code {code}{hint})", crashed=True)
        if not isinstance(message, Progress):
            del self._tickets[pipe]
        return message

    def _start_worker(self) -> Connection:
        ours, theirs = self._context.Pipe()
        # Not a daemon, which could not start a DataLoader's own workers.
        process = self._context.Process(target=_serve, args=(theirs,))
        process.start()
        theirs.close()
        self._processes[ours] = process
        return ours

    def _stop_worker(self, pipe: Connection) -> int | None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()
        return process.exitcode


def _serve(pipe: Connection) -> None:
    become_worker()
    last_report = 0.0

    def report(epochs_done: int, epochs: int) -> None:
        nonlocal last_report
        if epochs > 0 and time.monotonic() - last_report > _PROGRESS_INTERVAL:
            last_report = time.monotonic()
            pipe.send(Progress(epochs_done / epochs))

    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(pickle.loads(pipe.recv_bytes()).run(report))
