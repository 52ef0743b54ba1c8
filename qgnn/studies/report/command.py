"""``qgnn report DIR``"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep's folder, finished or not")


def run(args: argparse.Namespace) -> int:
    from qgnn.studies.report.build import write_report

    print(f"Report: {write_report(args.folder, echo=True)}")
    return 0
