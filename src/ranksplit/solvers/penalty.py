"""Schedules for PCP's penalty mu, and when each is done."""

from typing import NamedTuple
P=dict(g=1.5,hi=30.,lo=3.,relax=1.6,erelax=1.0,ehi=10,gmax=2.0,pw=.5)

class Progress(NamedTuple):
    primal: float
    dual: float
    change: float
    filled: float
    rounding: float


class Fixed:
    relax = 1.0
    sparse = True

    def __init__(self, rho, tol, eps) -> None:
        self.first_growth, self.tol, self.done = rho, tol, False

    def update(self, now: Progress) -> float:
        self.done = now.primal < (max(1e-7, 10 * now.rounding) if self.tol is None else self.tol)
        return self.first_growth


class Balanced:
    FIRST_LEVEL = 2.0
    def __init__(self, rho, tol, eps) -> None:
        self.first_growth, self.tol, self.done = 1.5, tol, False
        self.relax=1.0; self.sparse=False; self.last=1.5
    def update(self, now):
        self.now=now
        self.sparse=now.filled<.85
        self.relax=P['erelax'] if self.sparse else P['relax']
        hi=P['ehi'] if self.sparse else P['hi']
        q=hi*now.primal/max(now.dual,1e-300)/self.last
        g=min(P['gmax'],q**P['pw']) if q>1 else 1/1.5 if q<1/P['lo']/3 else 1.0
        self.last=g; self.done = (now.primal<max(1e-7,10*now.rounding) or (not self.sparse and now.primal<3e-5 and now.dual<2e-3))
        return g
