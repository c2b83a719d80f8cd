"""Run with `make bench`, or `make bench ONLY="serving files"`. The slow kills and year run only when named."""

import importlib
import sys

DEFAULT_BENCHMARKS = ["serving", "payloads", "backtests", "files", "advice", "commands", "faults", "writes", "trainer"]

if __name__ == "__main__":
    for name in sys.argv[1:] or DEFAULT_BENCHMARKS:
        module = importlib.import_module(f"tests.benchmarks.{name}")
        print(f"\n== {name}: {module.__doc__}", flush=True)
        module.main()
