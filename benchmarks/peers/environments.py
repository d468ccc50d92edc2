"""Each peer has an environment of its own, which is made when it is first needed."""

import os
import subprocess
import sys
from pathlib import Path

_BY_PIP = {
    "deepxde": ["deepxde==1.15.*", "torch==2.13.0"],
    "hippylib": ["hippylib==3.2.*"],
    "jinns": ["jinns==1.10.*"],
    "numpyro": ["numpyro", "optax"],
    "scipy": ["scipy"],
}
_BY_CONDA = {
    "fenics": ["fenics=2019.1.0", "dolfin-adjoint"],
    "hippylib": ["fenics-dolfin=2019.1.0", "pkg-config", "pip", "matplotlib-base", "scipy"],
}


def prepared(peer, root):
    """The variables under which `python` is the peer's."""
    home = Path(root).resolve() / peer
    if not (home / "ready").exists():
        if peer in _BY_CONDA:
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", *_BY_CONDA[peer]], check=True
            )
        else:
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
        if peer in _BY_PIP:
            subprocess.run([home / "bin/pip", "install", "-q", *_BY_PIP[peer]], check=True)
        (home / "ready").touch()
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return variables | {
        "PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "CONDA_PREFIX": str(home),
        "PKG_CONFIG_PATH": str(home / "lib/pkgconfig"),
        "DDE_BACKEND": "pytorch",
        "DIJITSO_CACHE_DIR": "cache",
    }
