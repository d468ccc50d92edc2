"""The policy of every part of a fit, which a result records."""

import json
from dataclasses import asdict
from typing import Any

from pdeinfer.backends.galerkin.options import MESHES, STEPS
from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.unstructured.options import ADAPTIVITY, SOLVES
from pdeinfer.diagnose.options import MISFIT, OUTLIERS, SCREEN
from pdeinfer.estimate.options import DESCENT, ERROR_FITS, REFINEMENT
from pdeinfer.estimate.search import SearchOptions
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.outcomes.detail import DETAIL
from pdeinfer.priors.averaging import AVERAGING
from pdeinfer.priors.options import BASES
from pdeinfer.scales.balance import BALANCE
from pdeinfer.uncertainty.assessment import ASSESSMENT
from pdeinfer.uncertainty.intervals import INTERVALS
from pdeinfer.uncertainty.nuts import NUTS

_OPTIONS: dict[str, Any] = {
    "steps": STEPS,
    "meshes": MESHES,
    "adaptivity": ADAPTIVITY,
    "mesh_solves": SOLVES,
    "network": NETWORK,
    "separable_network": SEPARABLE,
    "balance": BALANCE,
    "search": SearchOptions(),
    "refinement": REFINEMENT,
    "error_family": FAMILY,
    "error_fits": ERROR_FITS,
    "bases": BASES,
    "descent": DESCENT,
    "averaging": AVERAGING,
    "misfit": MISFIT,
    "screen": SCREEN,
    "outliers": OUTLIERS,
    "assessment": ASSESSMENT,
    "intervals": INTERVALS,
    "nuts": NUTS,
    "detail": DETAIL,
}


def as_json() -> dict[str, Any]:
    """As a result file gives them back, with lists in place of tuples."""
    return json.loads(json.dumps({name: asdict(options) for name, options in _OPTIONS.items()}))
