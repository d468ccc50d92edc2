"""A child process for OpenCascade and Netgen, which print, and on some shapes crash or never return.

It starts once, and serves all calls. Pickles pass only between the two, through pipes.
"""

import atexit
import faulthandler
import importlib
import importlib.util
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any, cast

from pdeinfer.errors import InputError, quoted

# The packages above this one are not initialised, since that would import SymPy and triple the time to start.
_PROGRAM = f"""
import sys
from importlib.util import find_spec, module_from_spec
for name in "pdeinfer.model", "pdeinfer.model.meshing":
    sys.modules[name] = module_from_spec(find_spec(name))
from {__name__} import serve
serve()
"""
_LOCK = threading.Lock()
_CHILDREN: dict[int, subprocess.Popen[bytes]] = {}  # by the id of the parent, which a fork changes


class Failed(Exception):
    """The message is a clause that says what happened."""


def call(module: str, function: str, *arguments: Any, seconds: float) -> Any:
    """Call a function of a module of this package in the child. An `InputError` is passed on."""
    with _LOCK:
        child = _child()
        requests, replies = cast(IO[bytes], child.stdin), cast(IO[bytes], child.stdout)
        try:
            pickle.dump((module, function, arguments, seconds), requests)
            requests.flush()
            reply = pickle.load(replies)  # noqa: S301
        except (EOFError, OSError, pickle.UnpicklingError):
            _stop()
            raise Failed("the geometry kernel crashed or took too long") from None
        except BaseException:
            _stop()  # or the next call would get this one's reply
            raise
    if isinstance(reply, Exception):
        raise reply
    return reply


def start() -> None:
    """Let the child import the mesher while this process imports other things."""
    with _LOCK, suppress(InputError):
        _child()


def _child() -> subprocess.Popen[bytes]:
    child = _CHILDREN.get(os.getpid())
    if child and child.poll() is None:
        return child
    _stop()
    if not importlib.util.find_spec("netgen"):
        raise InputError(
            "Meshing this shape needs NGSolve, which is not installed. "
            "Run 'pip install ngsolve'. It has no build for Linux or Windows on Arm."
        )
    child = _CHILDREN[os.getpid()] = subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    return child


@atexit.register
def _stop() -> None:
    if child := _CHILDREN.pop(os.getpid(), None):
        # Leaving the context closes the pipes and waits.
        with suppress(OSError), child:
            child.kill()


def serve() -> None:
    """Answer calls until the parent closes the pipe. What the libraries print goes the way of stderr."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    importlib.import_module("netgen.occ")
    while True:
        module, function, arguments, seconds = pickle.load(sys.stdin.buffer)  # noqa: S301
        # This watchdog needs neither the interpreter's lock nor a living parent.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            reply = getattr(importlib.import_module(f"{__package__}.{module}"), function)(*arguments)
        except (InputError, Failed) as error:
            reply = error
        except Exception as error:
            reply = Failed(f"the geometry kernel reports {quoted(error)}")
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies)
        replies.flush()
