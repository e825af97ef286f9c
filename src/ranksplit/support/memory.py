"""How much memory there is, and refusing what cannot fit before it is allocated."""

import re
from pathlib import Path

from ranksplit.support.errors import InputError, TooLargeError

ALWAYS_FITS = 64 << 20
"""Jobs under this size skip the look-up."""

_CONTROL_GROUP = Path("/sys/fs/cgroup")


def available_memory() -> int:
    """Bytes that this process can still take, under the machine's, container's and its own caps."""
    import psutil

    process = psutil.Process()
    used, room = process.memory_info(), [psutil.virtual_memory().available]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        if (path := _CONTROL_GROUP / name).is_file() and (
            cap := path.read_text().strip()
        ).isdigit():
            room.append(int(cap) - used.rss)
    if psutil.LINUX:
        for limit, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (soft := process.rlimit(limit)[0]) != psutil.RLIM_INFINITY:
                room.append(soft - taken)
    return max(0, min(room))


def require_memory(needed: float, what: str, remedy: str, budget: int | None = None) -> None:
    """Refuse `what` if it needs more bytes than the budget, which by default is all there is."""
    if budget is None and needed < ALWAYS_FITS:
        return
    room = available_memory() if budget is None else budget
    if needed > room:
        raise TooLargeError(
            f"{what} needs {size_text(needed)} of memory, and {size_text(room)} is available; "
            f"{remedy}."
        )


def parse_size(size: int | float | str) -> int:
    """Bytes from a number, or from text such as "500MB", "2 GiB" or "4g"."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"memory must be a size such as 500MB or 2GB, not {size!r}.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


def size_text(size: float) -> str:
    power = min(5, max(0, (len(str(int(size))) - 1) // 3))
    return f"{size / 1000**power:.3g} {' kMGTP'[power].strip()}B"
