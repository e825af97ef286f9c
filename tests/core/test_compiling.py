"""The first call compiles and says so, with or without a folder for the cache."""

import os
import subprocess
import sys

SOLVE = "import ranksplit as rs; print(rs.pcp(rs.datasets.planted(300, 200, 3).X).rank)"
# Code typed at a prompt has no file, so Numba finds it no cache folder, as in a read-only install.
HOMELESS = """
from ranksplit.support.jit import jit
__name__ = "ranksplit.x"
print(jit(lambda a: 2 * a)(4))
"""


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        check=True,
        env=os.environ | environment,
    )
    return done.stdout.strip(), done.stderr.strip()


def test_only_the_first_call_ever_compiles(tmp_path):
    notice = "ranksplit: compiling for this machine; later runs skip this."
    assert python(SOLVE, NUMBA_CACHE_DIR=str(tmp_path)) == ("3", notice)
    assert python(SOLVE, NUMBA_CACHE_DIR=str(tmp_path)) == ("3", "")


def test_without_a_cache_the_notice_names_the_way_out():
    result, notice = python(HOMELESS)
    assert result == "8"
    assert "set NUMBA_CACHE_DIR" in notice
