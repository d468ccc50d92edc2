"""Give pdeinfer and a peer the same files, and time each as a whole process."""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

import pdeinfer
from benchmarks.peers.cases import CASES, PUMPING_TEST
from benchmarks.timing import timed
from pdeinfer.data.gather import gather

_ON_SLICES = "Burgers on slices"


class Race:
    def __init__(self, name, folder, seed=2027):
        self.name, self.folder, self._rng = name, folder, np.random.default_rng(seed)
        self.case = case = CASES[name.replace(_ON_SLICES, "Burgers")]
        self.problem = problem = pdeinfer.Problem(**case.entries)
        if case.exact is None:
            rows = gather(pdeinfer.Problem.from_file(PUMPING_TEST), None).quantities["h"]
            data = pd.DataFrame(rows.points, columns=problem.coordinates).assign(h=rows.values)
            self.truth = conditions = data[:0]
        else:
            data = self._sampled(case.rows)
            self.truth = self._sampled(2000)
            if name == _ON_SLICES:
                # The paper's finite elements take whole time slices.
                x, t = np.meshgrid(np.linspace(-1, 1, 256), 0.09 * np.arange(12))
                data = self._exact(pd.DataFrame({"x": x.ravel(), "t": t.ravel()}))
                self.truth = self._exact(self.truth.round({"t": 2}))
            measured = data.columns[len(problem.domain) :]
            data[measured] += case.noise * self._rng.standard_normal(data[measured].shape)
            faces = {condition.face for condition in problem.conditions}
            conditions = pd.concat(
                [self._sampled(80 * (len(problem.domain) - 1) ** 2 + 80, f) for f in sorted(faces)]
            )
        (folder / "problem.toml").write_text(tomli_w.dumps(case.entries))
        data.to_csv(folder / "data.csv", index=False)
        for stem, table in {"data": data, "truth": self.truth, "conditions": conditions}.items():
            np.save(folder / f"{stem}.npy", table.to_numpy())

    def _exact(self, table):
        return table.assign(**self.case.exact(table))

    def _sampled(self, count, face=None):
        domain = self.problem.domain
        table = pd.DataFrame({axis: self._rng.uniform(*ends, count) for axis, ends in domain.items()})
        if face:
            table.iloc[:, face.axis] = list(domain.values())[face.axis][face.side]
        return self._exact(table)

    def _scored(self, trace):
        known = pd.Series(self.case.unknowns, dtype=float)
        return trace[["seconds", "error"]].assign(
            constants=(trace[known.index] / known - 1).abs().max(axis=1)
        )

    def ours(self, options):
        seconds, _, status = timed(
            ["fit", "problem.toml", "data.csv", "--out", "r.nc", *options.split()], self.folder
        )
        assert status == 0, f"pdeinfer fit {options} failed on {self.name}"
        result, fields = pdeinfer.load(self.folder / "r.nc"), self.truth.columns[len(self.problem.domain) :]
        gaps = (
            (result.predict(self.truth)[fields] - self.truth[fields]).to_numpy()
            if len(self.truth)
            else np.nan
        )
        row = {"seconds": seconds, "error": np.sqrt(np.mean(gaps**2)), **result.unknowns.estimate}
        return self._scored(pd.DataFrame([row]))

    def theirs(self, peer, variables, aim, seconds):
        """The peer stops once its field's error is under `aim`, or after `seconds`."""
        return self._scored(run_peer(peer, variables, self.folder, self.name, self.problem, aim, seconds))


def run_peer(peer, variables, folder, name, problem, aim, seconds):
    """Run its script on the arrays in the folder, and return its progress."""
    task = {
        "name": name,
        "fields": problem.fields,
        "domain": problem.domain,
        "periodic": list(problem.periodic),
        "guesses": {name: unknown.guess for name, unknown in problem.unknowns.items()},
        "aim": aim,
        "seconds": seconds,
        "started": time.time(),
    }
    for output in ("trace.jsonl", "fields.npy"):
        (folder / output).unlink(missing_ok=True)
    (folder / "task.json").write_text(json.dumps(task))
    script = Path(__file__).with_name("scripts") / f"by_{peer}.py"
    done = subprocess.run(["python", script], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return pd.read_json(folder / "trace.jsonl", lines=True, precise_float=True)
