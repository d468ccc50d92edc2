"""Error against time, for each case."""

import math

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter


def draw(traces, path):
    cases, tools = traces.case.unique(), list(traces.tool.unique())
    rows = math.ceil(len(cases) / 3)
    figure, shown = Figure(figsize=(11, 3 * rows + 0.7), layout="constrained"), {}
    for index, case in enumerate(cases, 1):
        axes, own = figure.add_subplot(rows, 3, index), traces[traces.case == case]
        column, label = (
            ("error", "field RMSE") if own.error.notna().any() else ("constants", "error of the constants")
        )
        for (tool, run), trace in own.groupby(["tool", "run"], sort=False):
            style = (
                {"ls": "-", "marker": "o"} if run == "first" else {"ls": ":", "marker": "o", "mfc": "none"}
            )
            (line,) = axes.loglog(
                trace.seconds, trace[column], color=f"C{tools.index(tool)}", markevery=[-1], **style
            )
            shown.setdefault(tool, line)
        low, high = axes.get_ylim()
        axes.set(title=case, xlabel="seconds", ylabel=label, xlim=(0.2, 300), ylim=(low / 3, high * 3))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    title = "Solid: a first run. Dotted and hollow: a repeat, with the compilation cache."
    figure.legend(shown.values(), shown, loc="outside lower center", ncols=4, title=title, frameon=False)
    figure.savefig(path, dpi=90)
