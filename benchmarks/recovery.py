"""Whether the solvers are right: against planted truth, the convex optimum and real data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ranksplit as rs
from benchmarks.harness import Row
from ranksplit.datasets import planted
from ranksplit.metrics import relative_error


def candes_table(data: Path) -> Iterator[Row]:
    for n in (500, 1000, 2000, 3000):
        for share in (0.05, 0.1):
            problem = rs.datasets.candes(n, outliers=share)
            d = rs.pcp(problem.X)
            error = relative_error(d.low_rank, problem.low_rank)
            wrong = int(((d.sparse != 0) != (problem.sparse != 0)).sum())
            measured = f"rank {d.rank}, {wrong} entries of the support wrong, error {error:.0e}"
            met = d.rank == problem.rank and wrong == 0 and error < 1e-5
            yield Row(f"`pcp`, n = {n}, {share:.0%} outliers", measured, "exact, 1e-5", met)


def optimum(data: Path) -> Iterator[Row]:
    from pyrpca import rpca_pcp_ialm
    from skimage.data import camera
    from sklearn.datasets import load_digits

    blocks, rng = planted(240, 160, 4, outliers=0, random_state=5).X, np.random.default_rng(5)
    for top, left in rng.integers(0, 135, (8, 2)):
        blocks[top : top + 25, left : left + 25] += rng.uniform(-8, 8)
    cases = {
        "noisy data": planted(300, 200, 5, noise=0.05, random_state=5).X,
        "block outliers": blocks,
        "digits": load_digits().data,
        "a photo": camera()[::2, ::2].astype(float),
    }
    for name, X in cases.items():
        best = rs.pcp(X, tol=1e-9, max_iter=2000, warn=False)
        error = relative_error(rs.pcp(X).low_rank, best.low_rank)
        peer = relative_error(
            rpca_pcp_ialm(X, max(X.shape) ** -0.5, verbose=False)[0], best.low_rank
        )
        measured = (
            f"{error:.1e} off; pyrpca {peer:.1e} (the reference's gap is {best.duality_gap:.0e})"
        )
        yield Row(f"`pcp` against the optimum, {name}", measured, "1e-3", error < 1e-3)


def known_files(data: Path) -> Iterator[Row]:
    folder = data / "matrices"
    X, S = (np.loadtxt(folder / f"pyrpca_50x50{end}.csv", delimiter=",") for end in ("", "_S"))
    for method in (rs.pcp, rs.decompose, rs.godec):
        d = method(X)
        error = relative_error(d.low_rank, X - S.round())
        what = f"`{method.__name__}`, pyrpca_50x50.csv"
        yield Row(
            what, f"rank {d.rank}, error {error:.0e}", "recovered", d.rank == 2 and error < 1e-5
        )
        finite = bool(np.isfinite(method(np.load(folder / "gesdd_fails.npy")).low_rank).all())
        yield Row(f"`{method.__name__}`, gesdd_fails.npy", f"finite: {finite}", "no crash", finite)


def grid(data: Path) -> Iterator[Row]:
    for signs, target in (("both", 55), ("positive", 50)):
        recovered = 0
        for rank in range(5, 41, 5):
            for percent in range(5, 51, 5):
                problem = planted(
                    100,
                    100,
                    rank,
                    outliers=percent / 100,
                    signs=signs,
                    random_state=[rank, percent],
                )
                recovered += (
                    relative_error(rs.decompose(problem.X, warn=False).low_rank, problem.low_rank)
                    < 1e-3
                )
        what = f"`decompose`, recovery grid, {'signed' if signs == 'both' else signs} outliers"
        yield Row(what, f"{recovered} of 80", str(target), recovered >= target)


def oracle(data: Path) -> Iterator[Row]:
    hardships = {
        "5% outliers": {},
        "condition 100": {"condition": 100},
        "25% outliers": {"outliers": 0.25},
        "40% missing": {"missing": 0.4},
    }
    for name, hardship in hardships.items():
        found = []
        for noise in (0.001, 0.01, 0.1, 0.3):
            problem = planted(1000, 800, 5, noise=noise, random_state=7, **hardship)
            d = rs.decompose(problem.X)
            found.append(
                (d.rank, relative_error(d.low_rank, problem.low_rank) / problem.oracle_error)
            )
        measured = ", ".join(f"{ratio:.2f}x (rank {rank})" for rank, ratio in found)
        met = all(rank == 5 and ratio <= 1.1 for rank, ratio in found)
        yield Row(
            f"`decompose` over the oracle at noise 0.1%, 1%, 10%, 30%; {name}",
            measured,
            "rank 5, 1.1x",
            met,
        )


def real_data(data: Path) -> Iterator[Row]:
    import av

    def faces(method: object) -> tuple[np.ndarray, list[int]]:
        scores, ranks = [], []
        for path in sorted((data / "faces").glob("*.npz")):
            damaged, clean, mask = (
                np.load(path)[key].reshape(64, -1) for key in ("damaged", "clean", "mask")
            )
            d = method(damaged)
            misses = (d.low_rank - clean) ** 2
            scores.append(
                [
                    10 * np.log10(255**2 / misses[(mask > 0) == inside].mean())
                    for inside in (True, False)
                ]
            )
            ranks.append(d.rank)
        return np.mean(scores, axis=0), ranks

    (ours, ranks), (convex, _) = faces(rs.decompose), faces(rs.pcp)
    measured = f"{ours[0]:.1f} and {ours[1]:.1f} dB at rank {min(ranks)} to {max(ranks)}; "
    measured += f"PCP {convex[0]:.1f} and {convex[1]:.1f}"
    yield Row(
        "`decompose`, faces: PSNR of L in the damage and elsewhere",
        measured,
        "PCP's",
        bool((ours >= convex).all()),
    )
    scores, ranks = [], []
    for path in sorted((data / "video").glob("*.truth.npz")):
        truth = np.load(path)
        picked = np.unique(np.linspace(0, len(truth["frames"]) - 1, 120).astype(int))
        wanted, masks = (
            set(truth["frames"][picked]),
            truth["masks"][picked, ::4, ::4].reshape(len(picked), -1),
        )
        with av.open(str(path).replace(".truth.npz", ".mp4")) as clip:
            frames = [
                f.to_ndarray(format="gray")[::4, ::4].ravel()
                for i, f in enumerate(clip.decode(video=0))
                if i in wanted
            ]
        X, scored = np.array(frames, float), masks != 128
        splits = rs.decompose(X), rs.pcp(X, warn=False)
        sizes = [np.abs(X - d.low_rank)[scored] for d in splits]
        scores.append(
            [
                max(
                    rs.metrics.f_measure(size > level, masks[scored] == 255)
                    for level in (5, 8, 12, 16, 22, 30, 40)
                )
                for size in sizes
            ]
        )
        ranks.append(splits[0].rank)
    ours, convex = np.mean(scores, axis=0)
    measured = f"{ours:.3f} at rank {min(ranks)} to {max(ranks)}; PCP {convex:.3f}"
    yield Row(
        "`decompose`, video: mean F of X - L at each clip's best threshold",
        measured,
        "PCP's",
        ours >= convex,
    )


SUITES = {
    "candes": candes_table,
    "optimum": optimum,
    "files": known_files,
    "grid": grid,
    "oracle": oracle,
    "real": real_data,
}
