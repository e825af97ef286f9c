"""Whether data suits the model and a split is sound, in words that say what to do."""

from html import escape
from typing import Any, NamedTuple

import numpy as np

from ranksplit.results.history import Status

_DENSE = 0.4  # Past this share, S is no longer a set of exceptions.
_HIGH_RANK = 0.5  # The share of the observed entries that L's free parameters may number.
_SHOWN = 12


class Check(NamedTuple):
    """One question about a split. When `ok` is False, `message` includes the remedy."""

    name: str
    ok: bool
    message: str


def checks(d: Any) -> list[Check]:
    """Every check that applies to the decomposition `d`."""
    return [_convergence(d), _rank(d), _outliers(d), _noise(d), *_lines(d)]


def convergence_advice(d: Any) -> str:
    """What to try when a solve has run out of iterations."""
    advice = {
        "auto": "give rank= or a lower max_rank= if the rank kept changing in the history",
        "pcp": "loosen tol, leave out rho and mu, or use decompose, which suits noisy data",
        "godec": "loosen tol, or lower the rank",
    }[d.method]
    return (
        f"The solver did not converge in {d.n_iter} iterations (residual "
        f"{d.history[-1].residual:.1e}). Raise max_iter, or {advice}."
    )


def facts(d: Any) -> dict[str, str]:
    """The headline figures."""
    entries = d.shape[0] * d.shape[1]
    found = {
        "method": d.method,
        "shape": f"{d.shape[0]:,} x {d.shape[1]:,}",
        "rank": str(d.rank),
        "outliers": f"{d.n_outliers:,} ({d.outlier_share:.2%})",
        "noise level": f"{d.noise_level:.3g}",
        "iterations": str(d.n_iter),
    }
    if d.n_observed < entries:
        found["missing"] = f"{entries - d.n_observed:,} ({1 - d.n_observed / entries:.2%})"
    if d.duality_gap is not None:
        found["duality gap"] = f"{d.duality_gap:.1e}"
    return found


def as_text(d: Any) -> str:
    lines = [f"{name:<12} {value}" for name, value in facts(d).items()]
    lines += ["", *(f"[{'ok' if c.ok else '!!'}] {c.message}" for c in checks(d))]
    lines += ["", f"{'singular values':<16}{'robust':>12}{'plain PCA':>12}"]
    lines += [f"{number:<16}{ours:>12}{plain:>12}" for number, ours, plain in _spectra(d)]
    return "\n".join(lines)


def as_html(d: Any) -> str:
    def table(rows: Any) -> str:
        cells = ("".join(f"<td>{escape(str(cell))}</td>" for cell in row) for row in rows)
        return "<table><tr>" + "</tr><tr>".join(cells) + "</tr></table>"

    items = "".join(
        f"<li>{'&#10003;' if c.ok else '&#9888;'} {escape(c.message)}</li>" for c in checks(d)
    )
    spectra = [("singular value", "robust", "plain PCA"), *_spectra(d)]
    return (
        f'<div><b>ranksplit decomposition</b><ul style="list-style:none;padding:0">{items}</ul>'
        f'<div style="display:flex;gap:2em;align-items:start">{table(facts(d).items())}'
        f"{table(spectra)}</div></div>"
    )


def _spectra(d: Any) -> list[tuple[int, str, str]]:
    plain = d.pca_singular_values[: min(d.rank + 3, _SHOWN)]
    ours = np.pad(d.singular_values, (0, len(plain)))
    return [(i + 1, f"{ours[i]:.4g}", f"{value:.4g}") for i, value in enumerate(plain)]


def _convergence(d: Any) -> Check:
    if d.status == Status.STOPPED:
        return Check("converged", False, "The callback stopped the solve before it converged.")
    message = f"Converged in {d.n_iter} iterations." if d.converged else convergence_advice(d)
    return Check("converged", d.converged, message)


def _rank(d: Any) -> Check:
    (m, n), rank = d.shape, d.rank
    if rank == 0:
        remedy = {"pcp": "Raise lam, or use decompose."}.get(
            d.method, "The data looks like noise. If you know of structure in it, give rank=."
        )
        return Check("low rank", False, f"L is zero: no low-rank structure was found. {remedy}")
    if d.details.get("rank_capped"):
        message = f"The rank is at its cap of {rank}, so part of L may be in S. Raise max_rank."
        return Check("low rank", False, message)
    if rank * (m + n - rank) > _HIGH_RANK * d.n_observed:
        remedy = {"pcp": "Use decompose, which models noise", "godec": "Lower the rank"}.get(
            d.method, "Add related rows or columns, or lower max_rank"
        )
        message = f"Rank {rank} is not low for {m} x {n}: L may have absorbed outliers. {remedy}."
        return Check("low rank", False, message)
    return Check("low rank", True, f"The data is low rank: {rank} of a possible {min(m, n)}.")


def _outliers(d: Any) -> Check:
    if d.n_outliers == 0:
        remedy = {"pcp": "lower lam", "godec": "raise sparsity"}.get(d.method, "lower max_rank")
        message = f"S is empty: no outliers were found. If you expected some, {remedy}."
        return Check("few outliers", False, message)
    if d.outlier_share > _DENSE:
        remedy = {
            "pcp": "PCP puts noise into S; use decompose, or raise lam",
            "godec": "Lower sparsity",
        }.get(d.method, "Mark known bad entries as NaN, and check with `ranksplit selftest`")
        message = f"S is dense: {d.outlier_share:.0%} of the entries are in it. {remedy}."
        return Check("few outliers", False, message)
    return Check("few outliers", True, f"Outliers are few: {d.outlier_share:.2%} of the entries.")


def _noise(d: Any) -> Check:
    if d.method == "pcp":
        return Check("bounded noise", True, "PCP assumes no noise: L + S is all of X.")
    top = d.singular_values.max(initial=0)
    signal = (
        top * np.linalg.norm(d.singular_values / top) / np.sqrt(d.shape[0] * d.shape[1])
        if top
        else 0
    )
    if d.noise_level > signal:
        message = (
            f"The noise ({d.noise_level:.3g}) is larger than L's typical entry ({signal:.3g}), so "
            "L is rough and small outliers are hidden. More rows would sharpen it."
        )
        return Check("bounded noise", False, message)
    message = f"The noise is bounded: {d.noise_level / (signal or 1):.2%} of L's typical entry."
    if d.details.get("white_residual") is False:
        message += " It still holds weak patterns, left out of L on purpose; rank= takes in more."
    return Check("bounded noise", True, message)


def _lines(d: Any) -> list[Check]:
    labels = d.parts.labels
    names = {"rows": labels and labels.index, "columns": labels and labels.columns}
    meanings = {
        "missing": "have no observed entry, so L is NaN there",
        "corrupt": "are mostly outliers, so L is only a guess there; check or drop them",
    }
    found = []
    for kind, meaning in meanings.items():
        for axis, known in names.items():
            positions = getattr(d, f"{kind}_{axis}")
            if len(positions) and (kind == "missing" or d.outlier_share <= _DENSE):
                shown = [
                    str(at if known is None else known[at]) for at in positions[:_SHOWN].tolist()
                ]
                more = f" and {len(positions) - _SHOWN:,} more" if len(positions) > _SHOWN else ""
                message = f"These {axis} {meaning}: {', '.join(shown)}{more}."
                found.append(Check(f"{kind} {axis}", False, message))
    return found
