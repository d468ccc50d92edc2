"""Fit seeded problems with the default settings, and judge each fit against the truth."""

import signal
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pdeinfer

_PATIENCE = 60  # seconds on one core, after which a fit counts as failed
_FAR = 5  # standard deviations
_MINUTE = 1e-4  # a relative error that is not called wrong, however narrow the interval


def _distance(found, low, high, truth):
    """In standard deviations, as the interval on the truth's side implies them."""
    with np.errstate(all="ignore"):
        return 1.96 * np.abs(truth - found) / np.where(truth > found, high - found, found - low)


def judged(made, result):
    found, table = result.unknowns.loc[list(made.unknowns)], result.predict(made.truth)
    truths, fields = np.array(list(made.unknowns.values())), made.entries["fields"]
    errors = np.abs(found.estimate / truths - 1)
    far = _distance(found.estimate, found.low, found.high, truths)
    is_off = bool(np.any((far > _FAR) & (errors > _MINUTE)))
    shares, inside = [], []
    for name in fields:
        far = _distance(table[name], table[f"{name}_low"], table[f"{name}_high"], made.truth[name])
        shares.append(np.sqrt(np.mean((table[name] - made.truth[name]) ** 2)) / made.truth[name].std())
        inside.append(np.mean(far <= 1.96))
        is_off |= bool(np.median(far) > _FAR and shares[-1] > _MINUTE)
    faults = {
        "not converged": not result.converged,
        "wrong": is_off,
        "poor field": not max(shares) < 0.002 + made.noise * (1 if made.variant == "complete" else 1.5),
        "false alarm": result.physics_contradicted,
    }
    return {
        "method": result.method,
        "fault": ", ".join(name for name, is_so in faults.items() if is_so),
        "confidently wrong": is_off and result.converged,
        "intervals": len(truths),
        "held": int(np.sum((found.low <= truths) & (truths <= found.high))),
        "worst constant": errors.max(),
        "field error": max(shares),
        "inside": min(inside),
    }


def _give_up(*_):
    raise TimeoutError


def trial(case, seed):
    made, started = case(seed), time.process_time()
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, _PATIENCE)
    try:
        with threadpool_limits(1):
            found = judged(made, pdeinfer.fit(pdeinfer.Problem(**made.entries), made.data))
    except Exception as error:  # A crash or a long wait is counted like any other failure.
        found = {"fault": repr(error), "confidently wrong": False}
    signal.setitimer(signal.ITIMER_PROF, 0)
    labels = {"seed": seed, "family": made.family, "variant": made.variant, "noise": made.noise}
    return labels | found | {"seconds": time.process_time() - started}


def run(case, first=1000, count=200):
    """`case` makes a problem from a seed."""
    rows = []
    with ProcessPoolExecutor() as pool:
        for row in pool.map(partial(trial, case), range(first, first + count)):
            rows.append(row)
            print(*(f"{v:.2g}" if isinstance(v, float) else v for v in row.values()), sep=" | ", flush=True)
    table = pd.DataFrame(rows).assign(problems=1, succeeded=lambda t: t.fault == "")
    counts = ["problems", "succeeded", "confidently wrong", "intervals", "held"]
    ways = dict.fromkeys(counts, "sum") | {"inside": "mean", "seconds": "median"}
    print(pd.concat([table, table.assign(variant="all")]).groupby("variant").agg(ways).to_string())
