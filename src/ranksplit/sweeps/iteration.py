"""The sweeps that iterate: form L's rows, threshold the residual, and measure the next target Z."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ranksplit.kernels.rules import Blend, Thin, Threshold
from ranksplit.support.arrays import Array, adjoint, double, namespace
from ranksplit.sweeps.block import Block, Factors, Partials
from ranksplit.sweeps.products import inner_product, tall_product


class Probe(NamedTuple):
    """How to measure Z: a subspace step from `basis`'s columns, or else its whole Gram matrix.

    The step's P = Z Q replaces the stored one, and so outdates the last `Factors`, if `keep`.
    """

    basis: Array | None = None
    keep: bool = True
    exact_gram: bool = False

    def measure(self, block: Block, z: Array) -> Partials:
        if self.basis is None:
            z = double(z) if self.exact_gram else z
            return {"gram": adjoint(z) @ z}
        p = tall_product(z, self.basis)
        return self.record(block, p, inner_product(p, z))

    def record(self, block: Block, p: Array, image: Array) -> Partials:
        if self.keep:
            block.state["projection"] = p
        return {"gram": adjoint(p) @ p, "image": image}


class Filter(NamedTuple):
    """L = (Z @ mix) @ right, or Z @ mix if `right` is None, for the target Z of `threshold`.

    It stands in for `Factors` when the rank is high: Z is rebuilt, and no P is stored.
    """

    mix: Array
    right: Array | None
    threshold: Threshold

    def left(self, block: Block) -> Array:
        return tall_product(_target(block, self.threshold, room="target"), self.mix)

    def rows(self, block: Block) -> Array:
        if self.right is None:
            return block.product(_target(block, self.threshold, room="target"), self.mix)
        return block.product(self.left(block), self.right)


def begin(block: Block, factors: Factors | None) -> Partials:
    """Set E to L, or to zero."""
    block.state["dense"][...] = 0.0 if factors is None else factors.rows(block)
    return {}


def look(block: Block, threshold: Threshold, probe: Probe) -> Partials:
    """Measure the target of the state as it stands."""
    return probe.measure(block, _target(block, threshold))


def look_at_kept(block: Block, threshold: Threshold, probe: Probe) -> Partials:
    """Measure C, the part of the residual that the threshold keeps."""
    return probe.measure(block, _kept(block, threshold))


def look_plainly(block: Block, probe: Probe) -> Partials:
    """Measure X itself, with zeros where it is unobserved."""
    xp, x = namespace(block.raw), block.values()
    return probe.measure(block, xp.where(xp.isfinite(x), x, 0.0))


def advance(
    block: Block,
    factors: Factors | Filter,
    old: Threshold,
    new: Threshold,
    blend: Blend,
    probe: Probe,
) -> Partials:
    """One iteration of `pcp` or `decompose`."""
    e = block.state["dense"]
    return _step(
        block, factors, probe, lambda x, low: block.kernels.advance(x, e, low, old, new, blend)
    )


def alternate(block: Block, factors: Factors, level: float, soft: bool, probe: Probe) -> Partials:
    """One iteration of GoDec, which needs no dense state: Z = X - S."""
    return _step(block, factors, probe, lambda x, low: block.kernels.clean(x, low, level, soft))


def _step(
    block: Block, factors: Factors | Filter, probe: Probe, kernel: Callable[[Array, Any], Any]
) -> Partials:
    """Turn L into Z with `kernel`, and measure Z."""
    size = 0 if probe.basis is None else probe.basis.shape[1]
    x = block.values()
    if isinstance(factors, Factors) and block.kernels.takes_thin(x, factors.rank, size):
        left = p = block.state["projection"]
        if p.shape[1] == factors.rank:  # With no spare vectors to drop, the mix is best folded in.
            right = factors.mix @ factors.right
        else:
            left, right = factors.left(block), factors.right
        if not probe.keep or p.shape[1] != size:  # Otherwise the new P takes the old one's memory.
            p = np.empty((len(p), size), p.dtype)
        thin = Thin(left, right, probe.basis, block.spare("product"), p)
        products, sums = kernel(x, thin)
        return {"sums": sums, **probe.record(block, *products)}
    low = factors.rows(block)
    z, sums = kernel(x, low)
    return {"sums": sums, **probe.measure(block, z)}


def freeze(block: Block, factors: Factors | Filter) -> Partials:
    """Store L's left factor as P, so that it outlives changes to the state."""
    block.state["projection"] = factors.left(block)
    return {}


def adopt(block: Block, left: Array | None) -> Partials:
    """Take P from a whole left factor, or without one make it a column of ones."""
    xp = namespace(block.raw)
    if left is None:
        block.state["projection"] = xp.ones_like(block.raw[:, :1], dtype=block.dtype)
    else:
        block.state["projection"] = xp.asarray(left[block.start : block.stop, :], copy=True)
    return {}


def objectives(block: Block, factors: Factors, threshold: Threshold) -> Partials:
    """||X - L||_1 and <X, C>, from which PCP's primal and dual objectives follow."""
    xp, x = namespace(block.raw), block.values()
    _, sums = block.kernels.clean(x, factors.rows(block), 0.0, False)
    terms = xp.where(xp.isfinite(x), x, 0.0) * xp.conj(_kept(block, threshold))
    return {"mass": sums[2], "inner": xp.sum(xp.real(terms), dtype=xp.float64)}


def _target(block: Block, threshold: Threshold, base: float = 1.0, room: str = "product") -> Array:
    e = block.state["dense"]
    return block.kernels.target(block.values(), e, block.spare(room), threshold, base)


def _kept(block: Block, threshold: Threshold) -> Array:
    return _target(block, threshold._replace(gain=1.0), base=0.0)
