import base64
import html
import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pdeinfer
from pdeinfer.cli.main import main
from pdeinfer.data.error_model import ErrorModel
from pdeinfer.result.report.typeset import Typesetter

HOSTILE = "<img src=x onerror=alert(1)>"
# The report allows no script of its own, so a page around it looks in.
INSPECTOR = """<iframe src="r.html" width="400" height="800" onload="
  const page = this.contentDocument, all = name => [...page.querySelectorAll(name)];
  const [above, below] = [...page.querySelector('mfrac').children].map(part => part.getBoundingClientRect());
  document.title = JSON.stringify({
    images: all('img').map(image => image.naturalWidth),
    scripts: all('script').length,
    requests: this.contentWindow.performance.getEntriesByType('resource').length,
    stacked: above.bottom <= below.top,
    overflow: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    text: page.body.innerText,
  });
"></iframe>"""


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Two unknowns and a wild row, from a file whose name, headers and units are hostile."""
    t, path = np.linspace(0.2, 4.8, 30), tmp_path_factory.mktemp("data") / f"{HOSTILE}.csv"
    c = 2 * np.exp(-0.7 * t) + np.random.default_rng(1).normal(0, 0.02, 30) + 3 * (t == t[9])
    pd.DataFrame({"t": t, "c": c, "<script>a()</script>": 0}).to_csv(path, index=False)
    problem = pdeinfer.Problem(
        fields="c",
        equations="c_t = -k*c",
        conditions="c = c0 at t = 0",
        domain={"t": [0, 5]},
        unknowns={"k": {"min": 0}, "c0": {"guess": 1}},
        units={"c": HOSTILE + r"$\nonsense$"},
    )
    return pdeinfer.fit(problem, path, seed=3)


def text_of(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def test_a_browser_shows_it_offline(fitted, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    fitted.report(tmp_path / "r.html")
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    quiet = "gpu quic background-networking component-update sync"
    flags = ["--headless", "--no-first-run", "--allow-file-access-from-files", "--dump-dom"]
    flags += [f"--disable-{name}" for name in quiet.split()] + [f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, (tmp_path / "inspector.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(html.unescape(re.search(r"<title>(.*?)</title>", shown, re.DOTALL)[1]))
    assert len(found["images"]) == 6 and min(found["images"]) > 200
    assert (found["scripts"], found["requests"], found["stacked"], found["overflow"]) == (0, 0, True, False)
    assert re.match(r"k and c0 from measurements of c\s+k is 0\.[67]\d+, with a 95% interval", found["text"])
    assert f"{HOSTILE}.csv, line 11" in found["text"] and "<script>a()</script>" in found["text"]


def test_it_holds_what_repeats_the_fit(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted.save("saved.nc")
    pdeinfer.load("saved.nc").report("r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "<script" not in page and HOSTILE not in page and "contradict" not in page
    problem, command = map(html.unescape, re.findall(r'<pre id="\w+">(.*?)</pre>', page, re.DOTALL))
    Path("problem.toml").write_text(problem)
    with pytest.raises(SystemExit, match="0"):
        main(shlex.split(command)[1:])
    again = pdeinfer.load("result.nc")
    assert (again.seed, again.unknowns.to_dict()) == (3, fitted.unknowns.to_dict())


def test_a_notebook_shows_the_same_figures(decay_fit, tmp_path):
    decay_fit.report(tmp_path / "r.html")
    page, shown = (tmp_path / "r.html").read_text(encoding="utf-8"), decay_fit._repr_html_()
    assert shown.strip() in page and "<html" not in shown
    assert "The data contradicts the equations." in re.search(r'class="answer">(.*?)<', shown)[1]
    pictures = re.findall(r"base64,([^\"]*)", shown)
    assert len(pictures) == 6 and all(base64.b64decode(text).startswith(b"\x89PNG") for text in pictures)


def test_a_fit_that_failed_says_so_first():
    problem = pdeinfer.Problem(
        fields="u", equations="u_t = u^2 + u_xx/100", conditions="u = 2 at t = 0", periodic="x",
        domain={"x": [0, 1], "t": [0, 1]},
    )  # fmt: skip
    assert (
        'class="answer">The fit did not converge.' in pdeinfer.solve(problem, method="solver")._repr_html_()
    )


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("u_t + u*u_x = nu*u_xx", "∂u∂t+u∂u∂x=\u03bd∂2u∂x2"),
        ("u - (x - t) = -(x + t)*u", "u\u2212(x\u2212t)=\u2212(x+t)u"),
        ("(-u)^2*2 = (x*t)^2 - -u", "(\u2212u)2·2=(xt)2\u2212(\u2212u)"),
        ("diff(lambda*u_xt, x) = 2.5e-3*abs(u_tau)", "∂∂x(λ∂2u∂t∂x)=2.5\u00d710\u22123|uτ|"),
        ("u = where(0 < x <= 1 and not t > 2, 1, 0) at t = 0", "u={1if0<x≤1andnot(t>2)0otherwiseatt=0"),
        ("u = " + " + ".join(["x"] * 900), "u=" + "+".join(["x"] * 900)),
    ],
    ids=lambda text: text[:20],
)
def test_formulas_are_set_as_they_were_written(written, read):
    constants = {"nu": 1, "lambda": 1, "u_tau": 1}
    problem = pdeinfer.Problem(
        fields="u", equations="u_t = 0", domain={"x": [0, 1], "t": [0, 1]}, constants=constants
    )
    assert text_of(Typesetter(problem).relation(written)) == read


def test_it_says_what_was_found_of_the_errors(fitted):
    errors = {"c": ErrorModel(memory=0.4, memory_share=1)}
    result = replace(fitted, data=replace(fitted.data, errors=errors))
    (sentence,) = (line for line in repr(result).splitlines() if line.startswith("The errors of c"))
    text = text_of(result._repr_html_())
    assert sentence in text and "So should the whitened residuals" in text
