"""One conformance suite: every engine gives the thread engine's result, for every solver.

CUDA tensors and CuPy arrays join in where there is a GPU.
"""

import contextlib

import numpy as np
import pytest

import ranksplit as rs
from ranksplit.api import inputs
from ranksplit.jobs import remote
from ranksplit.support.arrays import to_host


def cuda_torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    return torch


@contextlib.contextmanager
def placed(engine, tmp_path, monkeypatch, request):
    """Yields a function that puts a NumPy array where the engine wants it, and its keywords."""
    if engine == "spill":
        yield np.array, {"memory": "300kB", "scratch": tmp_path}
        assert list(tmp_path.iterdir()) == []
    elif engine == "zarr":
        zarr = pytest.importorskip("zarr")
        yield lambda X: zarr.array(X, chunks=(50, 40)), {"memory": "300kB"}
    elif engine == "strict":
        xp = pytest.importorskip("array_api_strict")
        monkeypatch.setattr("ranksplit.engines.device._BLOCK_ENTRIES", 9000)
        # NumPy cannot read this device's arrays, so no step can fall back to the host unseen.
        yield lambda X: xp.asarray(X, device=xp.Device("device1")), {}
    elif engine == "torch":
        torch = pytest.importorskip("torch")
        monkeypatch.setattr(inputs, "_through_numpy", lambda values: (values, None))
        yield torch.tensor, {}
    elif engine in ("cuda", "cuda-fused"):
        torch = cuda_torch()
        monkeypatch.setattr("ranksplit.engines.device._FUSE_FROM", 0 if "fused" in engine else 1e99)
        yield lambda X: torch.tensor(X, device="cuda"), {}
    elif engine == "cupy":
        yield pytest.importorskip("cupy").asarray, {}
    else:
        request.getfixturevalue("cluster")
        yield lambda X: pytest.importorskip("dask.array").from_array(X, chunks=(70, -1)), {}


@pytest.fixture(params=["spill", "zarr", "strict", "torch", "cuda", "cuda-fused", "cupy", "dask"])
def engine(request, tmp_path, monkeypatch):
    with placed(request.param, tmp_path, monkeypatch, request) as (place, options):
        yield request.param, place, options


def awkward():
    """Gaps, mixed units, a late sensor, an empty row and a corrupt one."""
    X = rs.datasets.planted(260, 30, 2, noise=0.01, missing=0.1, outliers=0.1).X
    X[:220, 3], X[5], X[9] = np.nan, np.nan, np.linspace(-30, 30, 30)
    return X * np.logspace(-3, 3, 30)


CASES = {
    "auto": (rs.decompose, rs.datasets.planted(200, 80, 3).X, {}),
    "auto-awkward": (rs.decompose, awkward(), {}),
    "auto-wide": (
        rs.decompose,
        rs.datasets.planted(60, 200, 2, noise=0.1).X * np.logspace(0, 4, 200),
        {},
    ),
    "auto-huge": (rs.decompose, rs.datasets.planted(120, 60, 2, noise=0.01).X * 1e200, {}),
    "auto-complex": (
        rs.decompose,
        rs.datasets.planted(120, 60, 2, noise=0.01).X * np.exp(1j * np.arange(60)),
        {},
    ),
    "auto-noise": (rs.decompose, np.random.default_rng(0).normal(size=(120, 60)), {}),
    "pcp": (rs.pcp, rs.datasets.planted(80, 200, 3, missing=0.1).X, {}),
    "pcp-noisy": (rs.pcp, rs.datasets.planted(200, 40, 3, noise=0.1).X, {}),
    "godec": (
        rs.godec,
        rs.datasets.planted(200, 80, 3, noise=0.01).X,
        {"rank": 3, "sparsity": 0.04},
    ),
    "godec-soft": (
        rs.godec,
        rs.datasets.planted(80, 200, 3, missing=0.1).X,
        {"rank": 3, "lam": 0.1, "power": 1},
    ),
    "godec-ties": (
        rs.godec,
        np.sign(rs.datasets.planted(200, 40, 1).X),
        {"rank": 0, "sparsity": 4100},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_same_result_as_in_memory(engine, case):
    name, place, options = engine
    method, X, own = CASES[case]
    expected, given = method(X, **own), place(X)
    d = method(given, **own, **options)
    assert (d.rank, d.n_outliers, d.converged) == (expected.rank, expected.n_outliers, True)
    unit = np.nanmax(np.abs(X), axis=0)
    for found, wanted in zip(d, expected, strict=True):
        if name not in ("spill", "zarr"):
            assert type(found) is type(given)
            assert getattr(found, "device", None) == getattr(given, "device", None)
        np.testing.assert_allclose(to_host(found) / unit, wanted / unit, atol=1e-8)
    np.testing.assert_allclose(d.singular_values, expected.singular_values, rtol=1e-7)
    assert d.corrupt_rows.tolist() == expected.corrupt_rows.tolist()
    assert np.array_equal(to_host(given[...]), X, equal_nan=True)


def test_float32_and_a_mask(engine, tmp_path_factory):
    _, place, options = engine
    problem = rs.datasets.planted(200, 80, 3, noise=0.001)
    hidden = np.random.default_rng(1).random(problem.X.shape) < 0.1
    X = np.where(hidden, 99, problem.X).astype(np.float32)
    d = rs.decompose(place(X), mask=hidden, **options)
    L = to_host(d.low_rank)
    assert L.dtype == np.float32
    assert rs.metrics.relative_error(L, problem.low_rank) < 1e-3
    np.testing.assert_allclose(to_host(d.scores) @ to_host(d.components), L, atol=1e-4)
    assert "plain PCA" in d.summary()
    path = tmp_path_factory.mktemp("saved") / "d.npz"
    d.save(path)
    np.testing.assert_allclose(rs.load(path).low_rank, L, atol=1e-5)


def test_no_copy_of_the_data_reaches_the_host(monkeypatch):
    xp = pytest.importorskip("array_api_strict")
    sizes, export = [], np.from_dlpack

    def spy(array, **options):
        sizes.append(array.size)
        return export(array, **options)

    monkeypatch.setattr(np, "from_dlpack", spy)
    X = xp.asarray(rs.datasets.planted(1500, 40, 2, noise=0.01).X, device=xp.Device("device1"))
    rs.decompose(X), rs.pcp(X), rs.godec(X, 2, 0.05)
    assert 0 < max(sizes) <= 40 * 40


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torch_traces_each_kernel_whole_and_once_a_rule(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(inputs, "_through_numpy", lambda values: (values, None))
    monkeypatch.setattr("ranksplit.engines.device._FUSE_FROM", 0)
    monkeypatch.setattr("ranksplit.engines.device._can_fuse", lambda values: True)
    graphs = []

    def record(graph, example):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    monkeypatch.setattr(torch._dynamo.config, "fail_on_recompile_limit_hit", True)
    with torch.compiler.set_stance(force_backend=record):
        for method, X, own in (CASES[case] for case in ("auto", "pcp", "godec")):
            L = method(torch.tensor(X), **own).low_rank
            np.testing.assert_allclose(L, method(X, **own).low_rank, atol=1e-8)
        assert 5 <= len(graphs) <= 12  # Five kernels, and a few rules for each.
        X = CASES["auto"][1]
        for other in (X.astype(np.float32), X.T.astype(np.float32, order="C"), X.copy("F")):
            for method in (rs.decompose, rs.pcp):  # More variants than torch compiles by default.
                L = method(torch.tensor(other)).low_rank
                np.testing.assert_allclose(L, method(other).low_rank, atol=1e-3)
    torch.compiler.reset()


def test_metrics_score_arrays_on_a_device():
    xp = pytest.importorskip("array_api_strict")
    found = xp.asarray([[3.0, 0.0]], device=xp.Device("device1"))
    assert rs.metrics.relative_error(found, [[3.0, 4.0]]) == pytest.approx(0.8)
    assert rs.metrics.support_recall(found, [[3.0, 4.0]]) == 0.5


def test_a_file_reaches_the_card_in_any_byte_order(monkeypatch):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "tensor", lambda values, device: tensor(values))
    with remote.placed(np.array([[1.5, 2.0]], ">f8"), "cuda", None) as values:
        assert values.tolist() == [[1.5, 2.0]]
    with pytest.raises(ValueError, match="cannot hold"), remote.placed([["a"]], "cuda", None):
        pass


def test_a_cpu_tensor_comes_back_as_one():
    torch = pytest.importorskip("torch")
    problem = rs.datasets.planted(100, 60, 2)
    d = rs.decompose(torch.tensor(problem.X, requires_grad=True))
    assert all(isinstance(part, torch.Tensor) for part in (*d, d.components, d.scores))
    assert rs.metrics.relative_error(d.low_rank, problem.low_rank) < 1e-6
