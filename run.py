"""Set up .venv beside this file, and run a task in it. Needs only Python 3.14 or newer.

python run.py demo    render a street scene, separate it and write a report
python run.py test    run the tests; further arguments go to pytest
python run.py lint    ruff, mypy and import-linter
python run.py gpu     on a CUDA machine: the engines' conformance suite and the GPU benchmark
python run.py benchmark DATA [SUITE ...]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")

# For each task: its dependency group in pyproject.toml, and its commands. The last command takes
# the further arguments.
TASKS = {
    "demo": (None, ["ranksplit demo"]),
    "test": ("test", ["pytest -q -n auto --maxprocesses 4 --dist loadfile"]),
    "lint": ("lint", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "benchmark": ("benchmark", ["python -m benchmarks"]),
    "gpu": ("gpu", ["pytest -q tests/core/test_engines.py", "python -m benchmarks . gpu"]),
}


def call(program: str, *arguments: str) -> None:
    if status := subprocess.run([SCRIPTS / program, *arguments], cwd=ROOT).returncode:
        sys.exit(status)


def install(group: str | None) -> None:
    """Install the package and a dependency group, unless this pyproject.toml's are there."""
    stamp, wanted = VENV / f"installed-{group}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    sys.stderr.write(f"Installing into {VENV}; this happens once.\n")
    if not SCRIPTS.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = ("python", "-m", "pip", "install", "--quiet")
    call(*pip, "--editable", ".", *(["--group", group] if group else []))
    if group == "benchmark":  # This peer is plain Python, but declares itself for 3.12 at most.
        call(*pip, "--ignore-requires-python", "--no-deps", "rpca")
    stamp.write_bytes(wanted)


def main() -> None:
    if sys.version_info < (3, 14):  # noqa: UP036  (this script runs before anything checks that)
        sys.exit("ranksplit needs Python 3.14 or newer.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    group, commands = TASKS[sys.argv[1]]
    install(group)
    for command in commands[:-1]:
        call(*command.split())
    call(*commands[-1].split(), *sys.argv[2:])


if __name__ == "__main__":
    main()
