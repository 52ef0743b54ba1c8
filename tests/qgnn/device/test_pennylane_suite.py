"""PennyLane's own device tests. They have their own options and fixtures, so they get their own process."""

import json
import subprocess
import sys
from pathlib import Path

import pennylane as qml

SUITE = Path(qml.__file__).parent / "devices" / "tests"
RECORDER = """
import json, sys, pytest

class Recorder:
    outcomes = {}

    def pytest_collectreport(self, report):
        if not report.passed:
            self.outcomes[report.nodeid] = report.outcome

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            is_expected = report.skipped and hasattr(report, "wasxfail")
            self.outcomes[report.nodeid] = "xfailed" if is_expected else report.outcome

status = pytest.main(sys.argv[2:], plugins=[Recorder()])
with open(sys.argv[1], "w") as file:
    json.dump(Recorder.outcomes, file)
sys.exit(status)
"""


def run_suite(device, tests, folder):
    """Each test's outcome, and the finished process."""
    record = folder / f"{device}.json"
    options = [f"--device={device}", "--shots=None", "-q", "--tb=short", "-p", "no:cacheprovider"]
    paths = [str(SUITE / test) for test in tests]
    command = [sys.executable, "-c", RECORDER, str(record), *paths, *options]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert record.exists(), process.stderr
    return json.loads(record.read_text()), process


def test_the_suite_passes_with_no_skip_or_xfail_that_default_mixed_lacks(tmp_path):
    ours, process = run_suite("qgnn.mixed", [""], tmp_path)
    assert process.returncode == 0, process.stdout[-8000:]
    not_run = {test: outcome for test, outcome in ours.items() if outcome != "passed"}
    assert len(ours) - len(not_run) > 350

    theirs, process = run_suite("default.mixed", not_run, tmp_path)
    assert theirs == not_run, process.stdout[-8000:]
