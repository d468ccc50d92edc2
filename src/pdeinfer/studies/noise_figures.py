"""The figures of the studies of noise."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pdeinfer.studies.prior_figures import canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = {
    "rmse": "RMSE of the velocity",
    "nu": "viscosity",
    "nu_error": "error in ln(viscosity)",
    "seconds": "seconds",
}


def figures(
    history_noises: tuple[float, ...], summary: pd.DataFrame, curves: pd.DataFrame
) -> dict[str, "Figure"]:
    """Draw the scores against the noise, and the PINN's training at the levels `history_noises`."""
    nu = float(curves["true_nu"].iloc[0])
    return {"against-noise": _against_noise(summary, nu), "histories": _histories(curves, history_noises, nu)}


def _against_noise(summary: pd.DataFrame, nu: float) -> "Figure":
    """Draw the means over the repeats, with bars between their quartiles."""
    summary = summary[~summary["case"].str.contains("slices")]
    figure, (panels,) = canvas(1, len(_LABELS), 3.6)
    for axes, (measure, label) in zip(panels, _LABELS.items(), strict=True):
        by_method = summary[summary["measure"] == measure].groupby("method", sort=False)
        for index, (method, rows) in enumerate(by_method):
            # The methods are offset a little, so that their bars do not overlap.
            x = np.arange(len(rows)) + 0.1 * (index - 1.5)
            axes.plot(x, rows["mean"], "o-", ms=4, lw=1, color=f"C{index}", label=method)
            axes.vlines(x, rows["q25"], rows["q75"], color=f"C{index}")
        axes.set_xticks(range(len(rows)), rows["case"].str.removeprefix("noise "), fontsize=8)
        axes.set(yscale="log", xlabel="noise", title=label)
    panels[1].axhline(nu, color="k", ls="--", lw=0.8)
    bounds = summary[summary["measure"] == "cramer_rao"].drop_duplicates("case")["mean"]
    # The mean absolute value of a Gaussian error is sqrt(2 / pi) times its sd.
    least_errors = np.sqrt(2 / np.pi) * bounds.where(bounds > 0).to_numpy()
    panels[2].plot(least_errors, "k--", lw=0.8, label="truth; Cramér-Rao")
    figure.legend(*panels[2].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def _histories(curves: pd.DataFrame, history_noises: tuple[float, ...], nu: float) -> "Figure":
    figure, (losses, values) = canvas(2, len(history_noises), sharex=True)
    for above, below, noise in zip(losses, values, history_noises, strict=True):
        history = curves[(curves["case"] == f"noise {noise:g}") & curves["physics loss"].notna()]
        for name in ("physics", "data", "validation", "test"):
            above.semilogy(history["step number"], history[f"{name} loss"], lw=1, label=name)
        above.set(title=f"PINN, noise {noise:g}", ylabel="loss")
        below.semilogy(history["step number"], history["nu"], "k", lw=1)
        below.axhline(nu, color="crimson", ls="--", lw=0.8)
        below.set(xlabel="step", ylabel="viscosity")
    figure.legend(*above.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure
