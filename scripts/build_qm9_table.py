"""Build datamodules/qm9.csv.xz from the wheel of qm9pack, which QM9's first author publishes.

pip download --no-deps qm9pack==1.0.3
python scripts/build_qm9_table.py qm9pack-1.0.3-py3-none-any.whl
"""

import argparse
import csv
import io
import lzma
import zipfile
from collections.abc import Iterator
from pathlib import Path

from datamodules.selection import Screen, heavy_atoms_in

PARTS = [f"qm9pack/data/qm9_part{part}.csv" for part in (1, 2, 3)]
COLUMNS = {
    "index": "Index",
    "smiles": "SMILES",
    "homo_hartree": "HOMO_au",
    "lumo_hartree": "LUMO_au",
    "gap_hartree": "HOMO_LUMO_gap_au",
}


def published_rows(wheel: Path) -> Iterator[dict[str, str]]:
    with zipfile.ZipFile(wheel) as archive:
        for part in PARTS:
            yield from csv.DictReader(io.TextIOWrapper(archive.open(part), "utf-8", newline=""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "datamodules/qm9.csv.xz")
    args = parser.parse_args()

    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    # The last two columns spare every run from parsing all of the molecules.
    writer.writerow([*COLUMNS, "heavy_atoms", "left_out"])
    screen = Screen()
    for row in published_rows(args.wheel):
        smiles = row["SMILES"]
        writer.writerow([*map(row.get, COLUMNS.values()), heavy_atoms_in(smiles), screen.objection(smiles)])
    args.out.write_bytes(lzma.compress(table.getvalue().encode(), preset=9 | lzma.PRESET_EXTREME))
    print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
