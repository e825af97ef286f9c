"""`python -m benchmarks DATA [SUITE ...]` prints each figure beside its target."""

import argparse
import os
import pkgutil
from importlib import import_module
from pathlib import Path

# These pin OpenBLAS to an old processor; both sides run without them. Set before NumPy loads.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)


def main() -> None:
    suites = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__":
            suites |= getattr(import_module(f"benchmarks.{module.name}"), "SUITES", {})
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of evaluation data")
    parser.add_argument("suite", nargs="*", help=f"all by default: {', '.join(suites)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.suite) - set(suites):
        parser.error(f"no suite is called {', '.join(unknown)}")
    for name in arguments.suite or suites:
        print(f"\n## {name}\n\n| What | Measured | Target | |\n|---|---|---|---|", flush=True)
        for row in suites[name](arguments.data):
            print(row, flush=True)


if __name__ == "__main__":
    main()
