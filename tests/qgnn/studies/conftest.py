import pytest


@pytest.fixture
def local_cluster(tmp_path):
    """Starts Dask worker processes on the loopback interface."""
    distributed = pytest.importorskip("distributed")
    return lambda workers: distributed.LocalCluster(
        host="127.0.0.1",
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path / "dask",
        silence_logs=50,
    )
