import pytest

from qgnn.engines import choosing, memory
from qgnn.engines.statevector import plan


@pytest.fixture
def statevector(mocker):
    """Makes every circuit without noise take the statevector, and gives a spy on its calls."""
    mocker.patch.object(choosing, "_LEAST_SAVING", -1.0)
    mocker.patch.object(memory, "_cache", {})
    return mocker.spy(choosing.STATEVECTOR, "run")


@pytest.fixture
def small_blocks(mocker):
    """So that a few wires already need stages."""
    mocker.patch.multiple(plan, _BLOCK_BITS=4, _LONE_BLOCK_BITS=4)
