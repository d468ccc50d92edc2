"""Default fits of manufactured problems: python -m benchmarks.manufactured [FIRST_SEED [COUNT]]"""

import sys

from benchmarks.manufactured.judging import run
from benchmarks.manufactured.problems import case

if __name__ == "__main__":
    run(case, *map(int, sys.argv[1:]))
