"""Whole fits of flows that are seen through a window: python -m benchmarks.flows [SEEDS] [CASE...]"""

import sys

import pandas as pd

from benchmarks.flows.fits import CASES, measured


def main(seeds="3", *names):
    for name in names or CASES:
        table = pd.DataFrame([measured(CASES[name](100 + seed)) for seed in range(int(seeds))])
        print(name, table.round(4), sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
