"""The compiled kernels against the array-API ones, which read like the formulas."""

import numpy as np
import pytest

from ranksplit.kernels import compiled, portable
from ranksplit.kernels.rules import GARROTE, SHARP, SOFT, Blend, Thin, Threshold
from ranksplit.support import linalg
from ranksplit.sweeps.products import inner_product, tall_product


@pytest.mark.parametrize("rule", [SOFT, GARROTE, SHARP])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_both_sets_agree(rule, dtype):
    def results(kernels):
        x, e, low = np.random.default_rng(0).normal(size=(3, 131, 77)).astype(dtype)
        x[0, :4] = np.nan, np.inf, -np.inf, 1e12
        old, new = Threshold(0.9, rule, 1.3), Threshold(0.7, rule, 1.6)
        z, sums = kernels.advance(x, e, low.copy(), old, new, Blend(1.4, 0.6))
        found = [z, sums, e.copy(), kernels.target(x, e, np.empty_like(x), new, 1.0)]
        found += kernels.clean(x, low.copy(), 0.8, rule == SOFT)
        found += kernels.tally(x, e, 0.8, 1.0) + kernels.tally(x, e, 0.8, 0.0)
        kernels.split(x, e, low, 0.8, 0.1)
        return [*found, e]

    with np.errstate(all="ignore"):
        for fast, plain in zip(results(compiled), results(portable), strict=True):
            np.testing.assert_allclose(fast, plain, rtol=1e-4, atol=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("rule", [SOFT, GARROTE, None])
def test_thin_factors_give_what_the_dense_tile_gives(rule):
    rng = np.random.default_rng(0)
    x, state = rng.normal(size=(2, 1501, 60))
    shapes = (1501, 3), (3, 60), (60, 5), x.shape, (1501, 5)
    thin = Thin(*(rng.normal(size=shape) for shape in shapes))
    assert compiled.takes_thin(x, 3, 5)

    def step(low):
        e, threshold = state.copy(), Threshold(0.7, rule, 1.6)
        if rule is None:
            return *compiled.clean(x, low, 0.8, False), e
        return *compiled.advance(x, e, low, threshold, threshold, Blend(1.4, 0.6)), e

    ((p, image), *rest), (z, *expected) = step(thin), step(thin.left @ thin.right)
    for found, wanted in zip([p, image, *rest], [z @ thin.basis, p.T @ z, *expected], strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.uint8, bool])
@pytest.mark.parametrize("columns", [3, 8, 21])
@pytest.mark.parametrize("order", "CF")
def test_loading_weighted_rows(dtype, columns, order):
    rng = np.random.default_rng(0)
    raw = rng.integers(0, 3, (90, columns)).astype(dtype, order)[10:70]
    by_row, by_column, out = rng.random((60, 1)), rng.random(columns), np.empty(raw.shape)
    assert compiled.loads(raw)
    assert np.array_equal(compiled.load(raw, out, None, None), raw)
    np.testing.assert_allclose(compiled.load(raw, out, by_row, by_column), raw * by_row * by_column)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("rows", "rank"), [(640, 20), (641, 20), (64, 1), (32, 0)])
def test_products_in_slabs(order, rows, rank):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(rows, rank)), rng.normal(size=(rank, 200))
    tile = tall_product(left, right, np.empty((rows, 200), order=order))
    np.testing.assert_allclose(tile, left @ right, atol=1e-12)
    np.testing.assert_allclose(inner_product(left, tile), left.T @ tile, atol=1e-9)


@pytest.mark.parametrize("condition", [10, 1e12])
def test_wide_svd_resolves_small_values(condition):
    rng, values = np.random.default_rng(0), np.geomspace(1, 1 / condition, 8)
    found = linalg.wide_svd(values[:, None] * linalg.orthonormal_rows(rng.normal(size=(8, 50))))
    np.testing.assert_allclose(found[1], values, rtol=1e-3)
