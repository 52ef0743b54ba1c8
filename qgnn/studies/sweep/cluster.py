"""The workers of a Dask cluster. They need qgnn installed, and none of this machine's files."""

from __future__ import annotations

import importlib
import pickle
import sys
import tempfile
import threading
import warnings
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from qgnn.errors import InputError
from qgnn.studies.sweep.job import Failed, Job, Trained, describe_error, use_one_thread
from qgnn.studies.sweep.pool import Crashed, Event

_CONNECT_SECONDS = 10
_ONE_AT_A_TIME = threading.Lock()  # training seeds the process's global generators


class ClusterPool:
    """Dask itself moves the job of a lost worker to another."""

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
            future = self._client.submit(train_parcel, _Parcel.pack(job), pure=False)
        self._tickets[future] = ticket
        self._finished.add(future)

    def events(self) -> list[tuple[Any, Event]]:
        from distributed import KilledWorker

        future = next(self._finished)
        try:
            self._workers_now = len(self._client.nthreads())
            event = future.result()
        except KilledWorker:
            event = Crashed("it killed every worker that tried it, perhaps out of memory")
        except Exception as error:
            raise InputError(
                f"the cluster failed ({describe_error(error)}). Its workers need this version of qgnn. "
                "Finished runs are kept, and the same command goes on from them."
            ) from error
        return [(self._tickets.pop(future), event)]

    def close(self) -> None:
        self._client.close()


@dataclass(frozen=True)
class _Parcel:
    """A job with the source of the user's modules, by name, and of a circuit that it names by file."""

    version: str
    job: bytes
    modules: dict[str, bytes]
    circuit: bytes | None

    @classmethod
    def pack(cls, job: Job) -> _Parcel:
        import cloudpickle

        own = {path.resolve() for path in job.code if "site-packages" not in path.parts}
        names = {path.name for path in own}
        files = {
            name: Path(getattr(module, "__dict__", {}).get("__file__") or "")
            for name, module in list(sys.modules.items())
        }
        modules = {
            name: file.read_bytes()
            for name, file in files.items()
            if file.name in names and file.resolve() in own and not name.startswith("__")
        }
        circuit_file = _circuit(job).rpartition(":")[0]
        circuit = Path(circuit_file).expanduser().read_bytes() if circuit_file.endswith(".py") else None
        return cls(version("qgnn"), cloudpickle.dumps(job), modules, circuit)


def train_parcel(parcel: _Parcel) -> Trained | Failed:
    """What a worker runs."""
    if parcel.version != version("qgnn"):
        raise InputError(f"a worker has qgnn {version('qgnn')}, not {parcel.version}")
    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory(prefix="qgnn-") as name:
        use_one_thread()
        folder = Path(name)
        for module, source in parcel.modules.items():
            file = folder / f"{module.replace('.', '/')}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(source)
            sys.modules.pop(module, None)  # an earlier sweep may have left an older version
        sys.path.insert(0, name)
        importlib.invalidate_caches()
        try:
            return _run(parcel, folder)
        except Exception as error:
            return Failed(describe_error(error))
        finally:
            sys.path.remove(name)


def _run(parcel: _Parcel, folder: Path) -> Trained | Failed:
    job: Job = pickle.loads(parcel.job)
    if parcel.circuit is None:
        return job.run()
    file = folder / "shipped-circuit.py"
    file.write_bytes(parcel.circuit)
    theirs = _circuit(job)
    ours = f"{file}:{theirs.rpartition(':')[2]}"
    here = replace(job, configs=_swapped(job.configs, theirs, ours))
    return here.run(revise=lambda checkpoint: _swapped(checkpoint, ours, theirs))


def _circuit(job: Job) -> str:
    return str(job.configs[0]["model"]["init_args"].get("circuit", ""))


def _swapped(node: Any, old: str, new: str) -> Any:
    if type(node) is dict:
        return {key: _swapped(value, old, new) for key, value in node.items()}
    if type(node) is list:
        return [_swapped(value, old, new) for value in node]
    return new if isinstance(node, str) and node == old else node
