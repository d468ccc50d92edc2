"""Kinds of equation. Each term has the range of its coefficient, for fields and a domain of size 1."""

from typing import NamedTuple

_ONE = (1, 1)


class Family(NamedTuple):
    coordinates: str
    equations: dict[str, dict[str, tuple[float, float]]]  # for each field, its terms
    is_periodic: bool = False  # whether it must be. Others are by chance.


def _scalar(coordinates, terms, is_periodic=False):
    return Family(coordinates, {"u": terms}, is_periodic)


_PLANE = "(u_xx + u_yy)"
FAMILIES = {
    "decay": _scalar("t", {"u_t": _ONE, "u": (0.5, 30), "u^3": (0.3, 5)}),
    "oscillator": _scalar("t", {"u_tt": _ONE, "u_t": (0.3, 5), "u": (10, 400), "u^3": (1, 20)}),
    "third-order ODE": _scalar("t", {"u_ttt": _ONE, "u_tt": (2, 6), "u_t": (10, 40), "u": (3, 15)}),
    "two species": Family(
        "t",
        {"u": {"u_t": _ONE, "u": (1, 8), "u*v^2": (0.3, 3)}, "v": {"v_t": _ONE, "v": (1, 8), "-u": (0.5, 3)}},
    ),
    "steady transport": _scalar("x", {"-u_xx": (0.01, 1), "u_x": _ONE, "u": (0.3, 10)}),
    "steady nonlinear rod": _scalar("x", {"-u_xx": _ONE, "-diff(u^2*u_x, x)": (0.1, 2), "u": (1, 30)}),
    "beam on springs": _scalar("x", {"u_xxxx": _ONE, "-u_xx": (1, 30), "u": (30, 1000)}),
    "heat": _scalar("xt", {"u_t": _ONE, "-u_xx": (0.01, 1), "u": (0.3, 3)}),
    "advection": _scalar("xt", {"u_t": _ONE, "u_x": (0.2, 2), "u": (0.3, 3)}),
    "advection-diffusion": _scalar("xt", {"u_t": _ONE, "u_x": (0.2, 2), "-u_xx": (0.003, 0.3)}),
    "nonlinear advection": _scalar("xt", {"u_t": _ONE, "u*u_x": (0.1, 1), "-u_xx": (0.02, 0.3)}),
    "nonlinear diffusion": _scalar(
        "xt", {"u_t": _ONE, "-u_xx": (0.02, 0.3), "-diff(u^2*u_x, x)": (0.02, 0.3)}
    ),
    "reaction-diffusion": _scalar("xt", {"u_t": _ONE, "-u_xx": (0.01, 0.3), "-u": (0.3, 3), "u^3": (0.5, 3)}),
    "damped wave": _scalar("xt", {"u_tt": _ONE, "u_t": (0.3, 3), "-u_xx": (0.2, 4)}),
    "nonlinear wave": _scalar("xt", {"u_tt": _ONE, "-u_xx": (0.2, 4), "u^3": (1, 10)}),
    "dispersive wave": _scalar("xt", {"u_t": _ONE, "u*u_x": (0.05, 0.3), "u_xxx": (0.002, 0.02)}, True),
    "vibrating beam": _scalar("xt", {"u_tt": _ONE, "u_t": (0.3, 3), "u_xxxx": (0.01, 0.3)}),
    "thin film": _scalar("xt", {"u_t": _ONE, "u_xxxx": (1e-3, 1e-2), "u_xx": (3e-3, 3e-2), "u^3": (0.3, 2)}),
    "coupled diffusion": Family(
        "xt",
        {
            "u": {"u_t": _ONE, "-u_xx": (0.02, 0.5), "u*v^2": (0.3, 2)},
            "v": {"v_t": _ONE, "-v_xx": (0.02, 0.5), "-u": (0.3, 2)},
        },
    ),
    "Poisson": _scalar("xy", {f"-{_PLANE}": _ONE, "u": (1, 30)}),
    "anisotropic medium": _scalar("xy", {"-u_xx": _ONE, "-u_yy": (0.3, 3), "u_xy": (0.1, 0.8), "u": (1, 9)}),
    "nonlinear elliptic": _scalar("xy", {f"-{_PLANE}": _ONE, "u^3": (1, 30), "u_x": (1, 10)}),
    "plate": _scalar("xy", {"(u_xxxx + 2*u_xxyy + u_yyyy)": _ONE, "u": (100, 3000)}),
    "heat in a plane": _scalar("xyt", {"u_t": _ONE, f"-{_PLANE}": (0.02, 0.5), "u_x": (0.2, 2)}),
    "membrane": _scalar("xyt", {"u_tt": _ONE, f"-{_PLANE}": (0.2, 2), "u_t": (0.3, 3)}),
    "Poisson in a box": _scalar("xyz", {"-(u_xx + u_yy + u_zz)": _ONE, "u": (3, 30)}),
    "heat in a box": _scalar("xyzt", {"u_t": _ONE, "-(u_xx + u_yy + u_zz)": (0.02, 0.3)}),
}
