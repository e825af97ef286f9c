"""The one way the package compiles a function."""

import gc
import logging
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

# Not `fastmath=True`: its `nnan` and `ninf` flags would let the compiler drop tests for NaN.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,  # Only needed to pass a kernel as an argument.
}


def jit[F: Callable[..., Any]](function: F) -> F:
    """Compile a serial function that releases the GIL, cached on disk where that is possible.

    The cache notices edits to the function's own file only, so a compiled function should call
    compiled functions of the same file only.
    """
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # A read-only install with no writable home has no cache folder.
        return cast(F, numba.njit(**_OPTIONS)(function))


class _CompileNotice(event.Listener):
    """Explains the pause, once, when a kernel is not in the cache."""

    said = False

    def on_start(self, started: event.Event) -> None:
        kernel = started.data["dispatcher"]
        if not self.said and (kernel.py_func.__module__ or "").startswith("ranksplit."):
            self.said = True
            later = "later runs skip this"
            if kernel.stats.cache_path is None:
                later = "set NUMBA_CACHE_DIR to a writable folder, and later runs skip this"
            logging.getLogger("ranksplit").warning(
                "ranksplit: compiling for this machine; %s.", later
            )

    def on_end(self, ended: event.Event) -> None:
        pass


class _PauseCollector(event.Listener):
    """The compiler makes millions of small objects; collecting meanwhile costs an eighth more."""

    depth, resume = 0, False

    def on_start(self, started: event.Event) -> None:
        if not self.depth:
            self.resume = gc.isenabled()
            gc.disable()
        self.depth += 1

    def on_end(self, ended: event.Event) -> None:
        self.depth -= 1
        if not self.depth and self.resume:
            gc.enable()


event.register("numba:compile", _CompileNotice())
event.register("numba:compile", _PauseCollector())
