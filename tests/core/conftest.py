import pytest


@pytest.fixture(scope="module")
def cluster():
    """A client of two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**options, dashboard_address=None, silence_logs=50) as local,
        distributed.Client(local) as client,
    ):
        yield client
