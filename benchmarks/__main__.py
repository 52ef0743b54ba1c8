"""Times qgnn, beside its peers where it has any, and prints Markdown. Run it on an otherwise idle machine.

The peers on JAX come with `pip install -e ".[peers]"`. It exits with 1 if an answer differs or a run fails.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

SECTIONS = {
    "paper": "the paper's models against the peers",
    "untuned": "other circuits against the peers",
    "wide": "noiseless circuits of 8 to 16 wires against the statevector simulators",
    "exact": "noisy circuits of 8 to 12 wires, without sampling",
    "trajectories": "noisy wide circuits, and Qiskit Aer",
    "hardware": "a calibrated device, the locations' slopes, and a new rate",
    "cliffs": "small changes to one circuit",
    "layer": "NoisyTorchLayer and the device against default.mixed",
    "jacobian": "the full Jacobian against one gradient",
    "molecules": "a first-seen molecule, and 20 atoms with the local readout",
    "kernel": "the kernels' rate against the machine's peak",
    "sweeps": "a stack's share of time in the kernels, and two workers against one",
    "commands": "qgnn --help and qgnn fit",
    "networks": "a hybrid classifier on the layer and on the device, at two sizes",
    "features": "classifiers, stacks, calibrations and budget as commands, at two sizes",
    "scaling": "predict, report, the device, the surrogate and loading, at two sizes",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:<14}{text}" for name, text in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="compare only the work with this in its name"
    )
    parser.add_argument(
        "--all-settings", action="store_true", help="try each contractor, scanned and unrolled"
    )
    parser.add_argument("--seconds", type=float, default=75, help="a peer's time for a circuit (default: 75)")
    parser.add_argument("--gigabytes", type=float, default=8, help="a peer's memory (default: 8)")
    parser.add_argument(
        "--mindquantum", metavar="PYTHON", help="the interpreter of an environment that has it"
    )
    parser.add_argument(
        "--without", action="append", default=[], metavar="PEER", help="leave it out of `wide`"
    )
    parser.add_argument("--plot", metavar="PNG", help="draw the first circuit of `wide`")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    return options


def main() -> int:
    options = parse_options()

    import torch_geometric.data  # noqa: F401  (here once, instead of in every process's first batch)

    from benchmarks.isolation import Finished, isolated
    from benchmarks.machine import describe_machine
    from benchmarks.problems import compile_kernels
    from benchmarks.sections import (
        against_peers,
        commands,
        features,
        models,
        scaling,
        sweeps,
        variations,
        wide,
    )

    def apart(section: Callable[[], None]) -> Callable[[], bool]:
        return lambda: isinstance(isolated(section), Finished)

    runners: dict[str, Callable[[], bool]] = {
        "paper": partial(against_peers.paper, options),
        "untuned": partial(against_peers.untuned, options),
        "wide": partial(wide.noiseless, options),
        "exact": wide.exact,
        "trajectories": wide.noisy,
        "hardware": apart(variations.hardware),
        "cliffs": apart(variations.cliffs),
        "layer": partial(against_peers.layer, options),
        "jacobian": apart(models.jacobians),
        "molecules": apart(models.molecules),
        "kernel": apart(models.kernel_rate),
        "sweeps": apart(sweeps.sweeps),
        "commands": apart(commands.commands),
        "networks": apart(features.layer_and_device),
        "features": apart(features.commands),
        "scaling": scaling.scaling,
    }
    print(describe_machine(), flush=True)
    passed = [apart(compile_kernels)()]
    for name in options.sections or SECTIONS:
        start = time.monotonic()
        passed.append(runners[name]())
        print(
            f"[{name}: {time.monotonic() - start:.0f} s{'' if passed[-1] else ', FAILED'}]", file=sys.stderr
        )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
