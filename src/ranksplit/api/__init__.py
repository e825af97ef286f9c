"""The three solvers as users call them: checks, then an engine, a solver and the driver."""

from ranksplit.api.methods import METHODS, decompose, godec, pcp

__all__ = ["METHODS", "decompose", "godec", "pcp"]
