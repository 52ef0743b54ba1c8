"""Time featurising and loading molecules. With a sample of PCQM4Mv2, also time a file of the real size."""

import argparse
import gzip
import os
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from datamodules import PCQM4Mv2DataModule, QM9DataModule, featurize
from datamodules.pcqm4mv2_download import TABLE

PCQM4MV2_ROWS = 3_746_620


@contextmanager
def timed(work: str, repeats: int = 1) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = (time.perf_counter() - wall) / repeats, (time.process_time() - cpu) / repeats
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{work}: {wall:.3g} s ({cpu:.3g} s of CPU); peak memory so far {peak:.0f} MB")


def time_qm9() -> None:
    data = QM9DataModule()
    with timed("Loading QM9-HA8"):
        data.samples("train")
        data.samples("test")
    featurize("C")  # The first call imports PyG.
    molecules = data.selection.smiles[::4]
    with timed("featurize, one molecule", len(molecules)):
        for smiles in molecules:
            featurize(smiles)


def time_pcqm4mv2(sample_root: Path) -> None:
    header, *rows = gzip.decompress((sample_root / TABLE).read_bytes()).splitlines(keepends=True)
    with TemporaryDirectory() as root:
        os.environ["XDG_CACHE_HOME"] = root
        (root / TABLE).parent.mkdir(parents=True)
        with gzip.open(root / TABLE, "wb", compresslevel=1) as file:
            file.write(header)
            file.writelines(islice(cycle(rows), PCQM4MV2_ROWS))
        for work in (f"Selecting from {PCQM4MV2_ROWS:,} rows", "The same from the cache"):
            with timed(work):
                assert PCQM4Mv2DataModule(root, download=False).selection.smiles


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pcqm4mv2-root", type=Path, help="the folder that holds pcqm4m-v2/")
    sample = parser.parse_args().pcqm4mv2_root
    time_qm9()
    if sample:
        time_pcqm4mv2(sample)
