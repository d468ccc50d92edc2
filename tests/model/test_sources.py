"""What `noise` in [[data]] may state."""

import re
import tomllib

import pytest
import tomli_w

from pdeinfer import InputError, Problem
from pdeinfer.model.sources import Limits, StatedErrors


def decay(*data, **changes):
    entries = {
        "fields": ["u"],
        "equations": ["u_t = -k*u"],
        "conditions": ["u = 1 at t = 0"],
        "domain": {"t": [0, 5]},
        "constants": {"lod": 0.5},
        "unknowns": {"k": {"guess": 1}},
        "data": list(data),
    }
    return Problem(**entries | changes)


def test_a_table_of_noise_survives_every_copy():
    noise = {"kind": "lognormal", "sd": 0.1, "memory": "4*lod", "offset": 0, "below": "lod", "above": 9}
    problem = decay({"noise": {"u": noise | {"cumulative": False}}})
    as_toml = tomli_w.dumps(problem.to_dict())
    for copy in (problem, Problem(**tomllib.loads(as_toml)), problem.with_constants({"k": 2})):
        assert copy.stated_errors("u") == StatedErrors("lognormal", 2, 0, False)
        assert copy.sources[0].noise == {"u": 0.1}
        assert copy.sources[0].limits == {"u": Limits(0.5, 9)}
    assert problem.with_constants({"lod": 1}).stated_errors("u").memory == 4


def test_a_size_alone_states_nothing_else():
    problem = decay({"noise": {"u": 0.1}})
    assert problem.to_dict()["data"] == [{"noise": {"u": 0.1}}]
    assert problem.stated_errors("u") == StatedErrors()


def test_the_unknowns_of_a_formula_in_a_table_belong_to_the_noise():
    unknowns = {"k": {"guess": 1}, "s": {"guess": 0.1, "min": 0}}
    problem = decay({"noise": {"u": {"sd": "s*u", "memory": 1}}}, unknowns=unknowns)
    assert list(problem.noise_unknowns) == ["s"]


def test_experiments_share_what_one_of_them_states():
    problem = decay(
        {"experiment": "a", "noise": {"u": {"memory": 2, "below": 0.1}}},
        {"experiment": "b", "noise": {"u": {"offset": 0.3}}},
        {"experiment": "c"},
    )
    for part in (problem, *problem.experiments, problem.experiments[2].holding(["k"])):
        assert part.stated_errors("u") == StatedErrors(memory=2, offset=0.3)
    assert [source.limits for source in problem.sources] == [{"u": Limits(0.1)}, {}, {}]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"memory": -1}], "memory is negative"),
        ([{"offset": "-lod"}], "offset is negative"),
        ([{"sd": -1}], "negative"),
        ([{"memory": float("inf")}], "for memory, it overflows"),
        ([{"below": float("nan")}], "for below, it overflows or is not a number"),
        ([{"offset": "k"}], "for offset, a number is needed"),
        ([{"below": 2, "above": 2}], "below = 2 is not less than above = 2"),
        ([{"memroy": 1}], "Did you mean 'memory'?"),
        ([{"rho": 1}], "Use kind, sd, memory"),
        ([{"kind": "log-normal"}], "Did you mean 'lognormal'?"),
        ([{"kind": "Poisson"}], "Did you mean 'counts'?"),
        ([{"kind": 3}], "kind is not valid"),
        ([{"memory": True}], "memory is not valid"),
        ([{"cumulative": "yes"}], "true or false"),
        ([[1, 2]], "'noise' is not valid"),
        ([{"kind": "counts", "sd": 1}], "follows from their size"),
        ([{"kind": "counts"}, 0.1], "follows from their size"),
        ([{"kind": "counts", "below": -1}], "never negative"),
        ([{"kind": "lognormal", "below": 0}], "positive"),
        ([{"cumulative": True}, {"above": 5}], "running total cannot have limits"),
        ([{"memory": 1}, {"memory": 0}], "give memory different values"),
    ],
)
def test_noise_that_cannot_be_is_refused(entries, message):
    with pytest.raises(InputError, match=re.escape(message)):
        decay(*({"noise": {"u": entry}} for entry in entries))


def test_experiments_must_agree():
    with pytest.raises(InputError, match="different values, counts and gaussian"):
        decay(*({"experiment": kind, "noise": {"u": {"kind": kind}}} for kind in ("counts", "gaussian")))


def test_noise_names_the_quantity_first():
    with pytest.raises(InputError, match=re.escape("noise = { u = { kind = ... } }")):
        decay({"noise": {"kind": "counts"}})


def test_memory_needs_an_order():
    plane = {"equations": ["u_xx + u_yy = k"], "conditions": [], "domain": {"x": [0, 1], "y": [0, 1]}}
    decay({"noise": {"u": {"memory": 0, "cumulative": False}}}, **plane)
    for entry in ({"memory": 1}, {"cumulative": True}):
        with pytest.raises(InputError, match="needs an order"):
            decay({"noise": {"u": entry}}, **plane)
