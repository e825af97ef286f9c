"""`ranksplit matrix` and `ranksplit selftest`."""

import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import zarr

import ranksplit as rs
from ranksplit.cli import run
from ranksplit.jobs.selftest import judge

PROBLEM = rs.datasets.planted(60, 40, 2)
X = PROBLEM.X

FORMATS = {
    "x.npy": (lambda path: np.save(path, np.asfortranarray(X)), np.load),
    "x.npz": (lambda path: np.savez(path, data=X, step=1.0), lambda path: np.load(path)["data"]),
    "x.mat": (
        lambda path: scipy.io.savemat(path, {"M": X, "n": 3}),
        lambda path: scipy.io.loadmat(path)["M"],
    ),
    "x.csv": (
        lambda path: np.savetxt(path, X, delimiter=";"),
        lambda path: np.loadtxt(path, delimiter=";"),
    ),
    "x.zarr": (lambda path: zarr.save_array(path, X), zarr.load),
}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", FORMATS)
def test_results_come_in_the_input_format(name, tmp_path):
    (write, read), suffix = FORMATS[name], name[1:]
    write(name)
    assert run(["matrix", name, "-o", "out", "--save"]) == 0
    assert rs.metrics.relative_error(read(f"out/low_rank{suffix}"), PROBLEM.low_rank) < 1e-6
    assert np.array_equal(read(f"out/sparse{suffix}") != 0, PROBLEM.sparse != 0)
    assert json.loads((tmp_path / "out/summary.json").read_text())["rank"] == 2
    assert rs.load("out/decomposition.npz").rank == 2
    report = (tmp_path / "out/report.html").read_text()
    assert report.count("data:image/png") == 3
    assert "://" not in report


def test_options_reach_the_solver(tmp_path):
    np.save("x.npy", X.astype(np.float32))
    assert run(["matrix", "x.npy", "--method", "godec", "--rank", "2", "--sparsity", "77"]) == 0
    S = np.load("ranksplit-matrix/sparse.npy")
    assert (S.dtype, np.count_nonzero(S)) == (np.float32, 77)
    assert run(["matrix", "x.npy", "--method", "pcp", "--lam", "0.2"]) == 0
    assert json.loads((tmp_path / "ranksplit-matrix-2/summary.json").read_text())["lam"] == 0.2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.npy"], "does not exist"),
        (["cube.npy"], "2 dimensions"),
        (["words.npy"], "text"),
        (["pickled.npy"], "not a readable .npy"),
        (["junk.npy"], "not a readable .npy"),
        (["junk.npz"], "not a readable .npz"),
        (["junk.mat"], "not a readable .mat"),
        (["junk.csv"], "junk.csv"),
        (["two.npz"], "choose one of a, b with --key"),
        (["two.npz", "--key", "c"], "no array called 'c'"),
        (["stored.npz"], "absent"),
        (["."], "is a folder"),
        (["x.npy", "--rank", "41"], "above the size"),
        (["x.npy", "--rho", "1.5"], "belongs to --method pcp"),
        (["x.npy", "--rank", "many"], "rank"),
        (["x.npy", "--device", "cuda:99"], "needs a CUDA GPU"),
        (["x.npy", "--memory", "10kB", "--scratch", "nowhere"], "scratch folder"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(arguments, cause, tmp_path, capsys):
    for name, array in {
        "x": X,
        "cube": np.ones((2, 3, 4)),
        "words": [["a"]],
        "pickled": [[{}]],
    }.items():
        np.save(name, array)
    for suffix in ("npy", "npz", "mat", "csv"):
        (tmp_path / f"junk.{suffix}").write_text("not numbers at all\n")
    np.savez("two", a=X, b=X)
    scipy.sparse.save_npz("stored.npz", scipy.sparse.csr_array(X))
    before = set(tmp_path.iterdir())
    assert run(["matrix", *arguments, "-o", "out"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert set(tmp_path.iterdir()) == before


def test_nothing_is_replaced_unasked_and_the_input_never(tmp_path):
    np.save("x.npy", X)
    assert [run(["matrix", "x.npy", "-o", "out", "--save"]) for _ in range(2)] == [0, 2]
    assert run(["matrix", "x.npy", "-o", "out", "--overwrite"]) == 0
    assert not (tmp_path / "out/decomposition.npz").exists()
    before = (tmp_path / "out/sparse.npy").read_bytes()
    assert run(["matrix", "out/sparse.npy", "-o", "out", "--overwrite"]) == 2
    assert (tmp_path / "out/sparse.npy").read_bytes() == before


def test_selftest_imitates_a_file(tmp_path):
    like = rs.datasets.planted(300, 30, 2, noise=0.05, missing=0.1).X * np.logspace(-2, 3, 30) + 40
    np.save("like.npy", like)
    assert run(["selftest", "--like", "like.npy", "-o", "out"]) == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["shape"], summary["n_observed"]) == ([300, 30], 8100)
    assert summary["planted"]["noise"] == pytest.approx(0.05, rel=0.4)


def test_selftest_fails_what_is_not_recovered(monkeypatch):
    assert not judge(PROBLEM, X, PROBLEM.sparse).passed
    assert judge(PROBLEM, PROBLEM.low_rank, PROBLEM.sparse).passed
    monkeypatch.setitem(rs.api.METHODS, "auto", lambda X, **_: rs.godec(X, min(X.shape), 0))
    assert run(["selftest", "--rows", "60", "--columns", "40"]) == 1


def test_help_loads_nothing_heavy():
    script = "import sys; from ranksplit.cli import run; run(['--help'])"
    script += "; assert 'numpy' not in sys.modules"
    assert (
        b"selftest"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    )
