import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from qgnn.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def folder(self):
        assert self.status == 0, self.err
        return Path(self.out.rpartition("Saved in ")[2].strip())

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def checkpoint(self):
        return self.folder / "checkpoints" / "last.ckpt"

    @property
    def weights(self):
        state = torch.load(self.checkpoint, weights_only=True)["state_dict"]
        return torch.cat([tensor.flatten() for tensor in state.values()])


@pytest.fixture
def qgnn(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parents[3])

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Result(status, *capsys.readouterr())

    return run
