"""Runs the benchmarks and prints a Markdown table: `run.py [--quick] [NAME ...]` for each bench_NAME.py."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent


def target(row):
    if row.at_least is not None:
        return f"≥ {row.at_least:g}{row.unit}, {'met' if row.ratio >= row.at_least else 'missed'}"
    if row.at_most is not None:
        return f"≤ {row.at_most:g}{row.unit}, {'met' if row.ratio <= row.at_most else 'missed'}"
    return ""


def main():
    sys.path.append(str(HERE.parents[1]))  # last, so that the installed wheel is what gets measured
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(known))
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that a benchmark works")
    options = parser.parse_args()
    print("| Work | Result | Target | Measured |\n|---|--:|---|---|")
    for name in options.names or known:
        for row in import_module(f"tests.benchmarks.bench_{name}").measure(options.quick):
            print(f"| {row.work} | {row.ratio:,.2f}{row.unit} | {target(row)} | {row.detail} |", flush=True)


if __name__ == "__main__":
    main()
