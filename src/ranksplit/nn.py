"""Robust PCA as a differentiable torch layer. This module needs torch; nothing else does."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ranksplit.api import METHODS
from ranksplit.support.errors import InputError

_LEAST_OUTLIER = 1e-4  # Of L's typical entry.
_NEWTON_STEPS = 8
_MOST_STEPS = 1000


class RobustPCALayer(torch.nn.Module):
    """Maps a matrix X, or a batch of them, to (L, S).

    The package's solver finds the rank and the outliers. At that rank and support, L is then the
    least-squares fit to the inliers (a few Newton steps remove what shrinkage the solver left),
    and S is X - L on the outliers. The backward pass differentiates that solution, not the
    iterations, so memory does not grow with their number.

    Parameters
    ----------
    rank : int, optional
        The rank of L; by default it is found for each matrix.
    method : {"auto", "godec", "pcp"}
    **options
        Passed to the solver.

    Examples
    --------
    >>> import ranksplit as rs
    >>> X = torch.tensor(rs.datasets.planted(40, 30, rank=2).X, requires_grad=True)
    >>> L, S = RobustPCALayer()(X)
    >>> L.square().sum().backward()
    >>> bool((X.grad[S != 0] == 0).all())
    True
    """

    def __init__(self, rank: int | None = None, *, method: str = "auto", **options: Any) -> None:
        super().__init__()
        if method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
        if rank is not None:
            options["max_rank" if method == "pcp" else "rank"] = rank
        if method == "auto":  # Newton's steps supply the last digits.
            options.setdefault("tol", _LEAST_OUTLIER / 100)
        self.method, self.options = method, options

    def forward(self, X: Tensor) -> tuple[Tensor, Tensor]:
        if X.ndim > 2:
            lows, sparses = zip(*(self(matrix) for matrix in X), strict=True)
            return torch.stack(lows), torch.stack(sparses)
        if not X.is_floating_point():
            raise InputError(f"The layer takes real floating-point tensors, not {X.dtype}.")
        d = METHODS[self.method](X, **self.options)
        left, right = d.scores.double().nan_to_num(), d.components.double()
        # Without a least size, the support would change under the smallest nudge to exact data.
        outliers = d.sparse.abs() > _LEAST_OUTLIER * left.norm() / X.numel() ** 0.5
        if outliers.sum() + d.rank * (sum(X.shape) - d.rank) > d.n_observed:
            raise InputError(
                f"Rank {d.rank} and {int(outliers.sum())} outliers leave too few entries to fix L, "
                "so it has no derivative. Use method='auto', or a lower rank."
            )
        L = _Fit.apply(X.double(), X.isfinite() & ~outliers, left @ right, right.T).to(X.dtype)
        return L.masked_fill(d.low_rank.isnan(), torch.nan), torch.where(outliers, X - L, 0)

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={value!r}" for name, value in {"method": self.method, **self.options}.items()
        )


class _Fit(torch.autograd.Function):
    """L = U diag(s) V', as a function of X through the condition that defines it.

    With W the inliers, R = W(X - L) and P the projection on the tangent space at L, the fit has
    P R = 0. Differentiating gives H dL = P W dX, for the Riemannian Hessian

        H D = P W D - R D' U diag(1/s) V' - U diag(1/s) V' D' R.

    H is symmetric, so the gradient for an incoming G is W H^-1 P G.
    """

    @staticmethod
    def forward(context: Any, X: Tensor, inliers: Tensor, L: Tensor, V: Tensor) -> Tensor:
        for _ in range(_NEWTON_STEPS):
            U, s, V = _truncated(L, V)
            L = (U * s) @ V.T
            R = torch.where(inliers, X - L, 0)
            step = _newton(R, R, inliers, U, s, V)
            if step.norm() <= 1e-13 * s.norm():
                break
            L = L + step
        context.save_for_backward(R, inliers, U, s, V)
        return (U * s) @ V.T

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, G: Tensor) -> tuple[Tensor | None, ...]:
        R, inliers, *factors = context.saved_tensors
        return _newton(G.nan_to_num(), R, inliers, *factors) * inliers, None, None, None


def _truncated(L: Tensor, V: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The SVD of L at V's rank, when V nearly spans its rows."""
    U = torch.linalg.qr(L @ V).Q
    V, s, turn = torch.linalg.svd(L.T @ U, full_matrices=False)
    return U @ turn.T, s, V


def _newton(G: Tensor, R: Tensor, inliers: Tensor, U: Tensor, s: Tensor, V: Tensor) -> Tensor:
    """H^-1 P G."""

    def tangent(D: Tensor) -> Tensor:
        top = U.T @ D
        return U @ top + (D @ V - U @ (top @ V)) @ V.T

    normal = R - tangent(R)

    def hessian(D: Tensor) -> Tensor:
        curvature = (normal @ (D.T @ U / s)) @ V.T + (U / s) @ ((D @ V).T @ normal)
        return tangent(D * inliers - curvature)

    return _solve(hessian, tangent(G))


def _solve(apply: Callable[[Tensor], Tensor], target: Tensor) -> Tensor:
    """Conjugate gradients. It stops at a direction that the inliers do not determine."""
    eps = torch.finfo(target.dtype).eps
    solution, residual, direction = torch.zeros_like(target), target, target
    size = residual.square().sum()
    enough = size * 1e-22
    for _ in range(_MOST_STEPS):
        image = apply(direction)
        bend = (direction * image).sum()
        if size <= enough or bend <= eps**0.5 * direction.square().sum():
            break
        solution, residual = solution + size / bend * direction, residual - size / bend * image
        size, before = residual.square().sum(), size
        direction = residual + size / before * direction
    return solution
