"""What every benchmark suite shares: a result row, timers, a memory probe and the floor."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksplit.support.threads import Workers, single_threaded_blas


@dataclass(frozen=True)
class Row:
    """One measured figure. `met` is None when there is no target."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"| {self.what} | {self.measured} | {self.target} | {verdict} |"


def best_time(call: Callable[[], Any], *, budget: float = 2.0, most: int = 15) -> float:
    """The fastest of as many calls as fit in `budget` seconds (at least one). Warm up first."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peer_time(call: Callable[[], Any], *, budget: float = 0.5) -> float:
    """A peer's `best_time` with BLAS on every core or on one, whichever suits it better."""
    with single_threaded_blas():
        alone = best_time(call, budget=budget)
    return min(alone, best_time(call, budget=budget))


def peak_memory(code: str) -> int:
    """Peak resident bytes of a new Python process that runs `code` (Linux)."""
    probe = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    done = subprocess.run(
        [sys.executable, "-c", code + probe], check=True, stdout=subprocess.PIPE, text=True
    )
    return int(done.stdout.split()[-1]) * 1024


def first_call(*arguments: str) -> tuple[float, float]:
    """Seconds that `python ARGUMENTS` takes with nothing compiled yet, and when run again."""
    with tempfile.TemporaryDirectory() as cache:
        command = functools.partial(
            subprocess.run,
            [sys.executable, *arguments],
            check=True,
            capture_output=True,
            env=os.environ | {"NUMBA_CACHE_DIR": cache},
        )
        return best_time(command, most=1), best_time(command, most=2)


def compile_row(what: str, *arguments: str) -> Row:
    """What compiling adds to the first `python ARGUMENTS` ever."""
    first, again = first_call(*arguments)
    measured = f"{first - again:.1f} s (a later process takes {again:.1f} s in all)"
    return Row(f"{what}: compiling on the first call ever", measured, "5 s", first - again < 5)


@functools.cache
def machine() -> tuple[float, float]:
    """Bytes a second through memory, and operations a second in a large product, on all cores."""
    with Workers() as workers:
        arrays = [np.ones(12_000_000) for _ in range(workers.count)]
        squares = [np.ones((1000, 1000)) for _ in arrays]
        moving = best_time(lambda: workers.map(lambda a: np.add(a, 1, out=a), arrays), budget=0.5)
        multiplying = best_time(lambda: workers.map(lambda a: a @ a, squares), budget=0.5)
    return 2 * arrays[0].nbytes * len(arrays) / moving, 2e9 * len(arrays) / multiplying


def floor(moved: float, operations: float = 0.0) -> float:
    """The seconds that moving these bytes takes, or doing these operations, whichever is longer."""
    bandwidth, rate = machine()
    return max(moved / bandwidth, operations / rate)


def beside_peer(what: str, mine: float, peer_name: str, peer: float, least: float) -> Row:
    """A time beside its best peer's, which it should beat, and beside its `floor`."""
    measured = (
        f"{mine * 1e3:,.1f} ms; {peer / mine:.1f}x {peer_name}; {mine / least:,.1f}x the floor"
    )
    return Row(what, measured, "1x the peer", mine <= peer)
