"""Running work in a process of its own, within a budget of time and memory.

Processes are forked, to save the imports. Thread pools do not survive a fork, so the parent computes nothing.
"""

import gc
import multiprocessing
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import psutil

from benchmarks.stopwatch import peak_memory
from benchmarks.tables import memory

_POLL_SECONDS = 0.25


class Finished(NamedTuple):
    result: Any
    peak_memory: float


class Stopped(NamedTuple):
    reason: str
    is_error: bool = False


def isolated(
    work: Callable[[], Any], seconds: float = float("inf"), size: float = float("inf")
) -> Finished | Stopped:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(work, sender))
    gc.freeze()
    process.start()
    sender.close()
    deadline = time.monotonic() + seconds
    try:
        while not receiver.poll(_POLL_SECONDS):
            if time.monotonic() > deadline:
                return Stopped(f"over its budget of {seconds:g} s")
            with suppress(psutil.NoSuchProcess):
                if psutil.Process(process.pid).memory_info().rss > size:
                    return Stopped(f"over its budget of {memory(size)}")
        return receiver.recv()
    except EOFError:
        return Stopped("its process died", is_error=True)
    finally:
        process.kill()
        process.join()


def _serve(work: Callable[[], Any], sender: Connection) -> None:
    try:
        sender.send(Finished(work(), peak_memory()))
    except Exception as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            sender.send(Stopped("out of memory"))
            return
        traceback.print_exc()
        sender.send(Stopped(f"failed with {type(error).__name__}", is_error=True))
