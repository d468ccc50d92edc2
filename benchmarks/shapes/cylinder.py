"""Schäfer and Turek's steady flow past a cylinder (test 2D-1): python -m benchmarks.shapes.cylinder

The ranges are those of "Benchmark computations of laminar flow around a cylinder" (1996). The reference
values are from Nabh, "On high order methods for the stationary incompressible Navier-Stokes equations"
(1998).
"""

import time

import pdeinfer

# The published range, and the reference value.
TARGETS = {
    "drag": (5.57, 5.59, 5.57953523384),
    "lift": (0.0104, 0.0110, 0.010618948146),
    "pressure_drop": (0.1172, 0.1176, 0.11752016697),
}
PROBLEM = {
    "fields": ["u", "v", "p"],
    "equations": [
        "u*u_x + v*u_y + p_x = nu*(u_xx + u_yy)",
        "u*v_x + v*v_y + p_y = nu*(v_xx + v_yy)",
        "u_x + v_y = 0",
    ],
    "conditions": [
        "u = 4*0.3*y*(0.41 - y)/0.41**2 at x = 0",
        "v = 0 at x = 0",
        "p = nu*u_x at x = 2.2",
        "v_x = 0 at x = 2.2",
        "u = 0 at elsewhere",
        "v = 0 at elsewhere",
    ],
    "domain": {"x": [0, 2.2], "y": [0, 0.41]},
    "holes": {"cylinder": "(x - 0.2)**2 + (y - 0.2)**2 < 0.05**2"},
    "constants": {"nu": 0.001, "per_force": "2/(0.2**2*0.1)"},
    "define": {
        "drag": "per_force*integral(p*n_x - nu*(u_x*n_x + u_y*n_y), cylinder)",
        "lift": "per_force*integral(p*n_y - nu*(v_x*n_x + v_y*n_y), cylinder)",
        "pressure_drop": "p(0.15, 0.2) - p(0.25, 0.2)",
    },
}


def main():
    started = time.perf_counter()
    derived = pdeinfer.solve(pdeinfer.Problem(**PROBLEM)).derived
    print(f"{time.perf_counter() - started:.1f} s")
    for name, (low, high, reference) in TARGETS.items():
        row = derived.loc[name]
        verdict = "inside" if low <= row.estimate <= high else "OUTSIDE"
        print(f"{name}: {row.estimate:.6g} ({row.low:.6g} to {row.high:.6g})", end=", ")
        print(f"{verdict} {low} to {high}. Reference {reference:.6g}")


if __name__ == "__main__":
    main()
