"""Slow, obvious versions of the solvers, straight from their papers."""

import numpy as np


def shrink(A, level):
    return A * np.maximum(1 - level / np.maximum(np.abs(A), 1e-300), 0)


def shrink_singular_values(A, level):
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    return (U * np.maximum(s - level, 0)) @ Vt


def ialm(X, mu, rho, iterations):
    """L after that many iterations of inexact ALM (Lin, Chen and Ma), from L = Y = 0."""
    lam, L, Y = max(X.shape) ** -0.5, np.zeros_like(X), np.zeros_like(X)
    for _ in range(iterations):
        S = shrink(X - L + Y / mu, lam / mu)
        Y, mu = Y + mu * (X - L - S), mu * rho
        L = shrink_singular_values(X - S + Y / mu, 1 / mu)
    return L


def pcp_optimum(X, gap=1e-6):
    """PCP's optimal L, by ADMM run until its own duality gap certifies it. NaN is unobserved."""
    seen, X = np.isfinite(X), np.nan_to_num(X)
    lam, mu = max(X.shape) ** -0.5, 0.25 / np.abs(X).mean()
    S, Y = np.zeros_like(X), np.zeros_like(X)
    for iteration in range(20_000):
        L = shrink_singular_values(X - S + Y / mu, 1 / mu)
        S, before = shrink(X - L + Y / mu, seen * lam / mu), S
        Y = Y + mu * (X - L - S)
        if iteration % 10 == 9:
            primal = np.linalg.norm(L, "nuc") + lam * np.abs(X - L)[seen].sum()
            if primal - np.vdot(Y, X).real / max(1, np.linalg.norm(Y, 2)) < gap * primal:
                return L
            miss = np.linalg.norm(X - L - S) / np.linalg.norm(L)
            move = mu * np.linalg.norm(S - before) / np.linalg.norm(Y)
            mu *= 1.5 if 15 * miss > move else 1 / 1.5 if 150 * miss < move else 1
    raise AssertionError("the reference did not converge")


def largest(R, count):
    """R with all but its `count` largest entries set to zero."""
    S, at = np.zeros_like(R), np.argsort(-np.abs(R), axis=None, kind="stable")[:count]
    S.flat[at] = R.flat[at]
    return S


def godec(X, rank, sparse_step, iterations=300):
    """Alternating projections with an exact SVD."""
    S = np.zeros_like(X)
    for _ in range(iterations):
        U, s, Vt = np.linalg.svd(X - S, full_matrices=False)
        L = (U[:, :rank] * s[:rank]) @ Vt[:rank]
        S = sparse_step(X - L)
    return L, S
