"""The search for the best values of the unknowns, from a guess that may be ten decades off.

It is multistart Gauss-Newton. `starts` lists the ways to propose a start, `state` descends from one,
`stopping` weighs the evidence, and `loop` joins the three.
"""

from pdeinfer.estimate.search.loop import SearchResult, search
from pdeinfer.estimate.search.options import SearchOptions
from pdeinfer.estimate.search.stopping import Status

__all__ = ["SearchOptions", "SearchResult", "Status", "search"]
