import pytest


@pytest.fixture
def only_our_simulator(mocker):
    mocker.patch("qgnn.device.mixed.get_final_state", side_effect=AssertionError("ran on PennyLane"))
