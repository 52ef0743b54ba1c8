import pytest

from qgnn.engines import choosing, memory
from qgnn.engines.statevector import plan


@pytest.fixture
def statevector(mocker):
    """Makes every circuit without noise take the statevector, and gives a spy on its calls."""
    mocker.patch.multiple(choosing, _LEAST_SAVING=-1.0, _LEAST_SAVING_ALONE=-1.0)
    memory.cached.cache_clear()
    yield mocker.spy(choosing.STATEVECTOR, "run")
    memory.cached.cache_clear()


@pytest.fixture
def small_blocks(mocker):
    """So that a few wires already need stages."""
    mocker.patch.multiple(plan, _BLOCK_BITS=4, _LONE_BLOCK_BITS=4)
