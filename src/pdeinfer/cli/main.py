"""The `pdeinfer` command. Nothing numerical is imported until a command needs it."""

import atexit
import ctypes
import errno
import gc
import io
import os
import platform
import sys
import warnings
from typing import Annotated, NoReturn

import platformdirs
import typer

from pdeinfer.cli import fits, outputs, runs
from pdeinfer.cli.options import BAD_INPUT
from pdeinfer.errors import InputError

app = typer.Typer(
    help="From an equation and a few noisy measurements to the whole field, with 95% bands.",
    epilog="Start with: pdeinfer example",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS = (
    fits.check,
    fits.fit,
    fits.solve,
    outputs.predict,
    outputs.suggest,
    outputs.plot,
    outputs.report,
    outputs.average,
    fits.example,
    runs.batch,
    runs.study,
)
for command in _COMMANDS:
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pdeinfer {version('pdeinfer')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """The options that come before a command."""


def _set_up_jax() -> None:
    """Set the variables that JAX reads on import, here or in a worker, unless the user has set them."""
    settings = {
        "JAX_COMPILATION_CACHE_DIR": platformdirs.user_cache_dir("pdeinfer"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.3",
        # Workers share one graphics card.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    for name, value in settings.items():
        os.environ.setdefault(name, value)
    # A cache that is read-only or damaged costs only the time to compile.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _escape_missing_characters() -> None:
    """Make a console that lacks a character, such as µ, show its code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _keep_freed_memory() -> None:
    """Stop glibc from returning each large array to the system, which takes a tenth of a network's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # the options' numbers in malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**28)
        mallopt(mmap_threshold, 2**25)


def main(words: list[str] | None = None) -> None:
    # Collecting the objects of SymPy and pandas would add half a second to the exit.
    atexit.register(gc.freeze)
    # Full collections while they are imported would add a tenth of a second to the start.
    gc.set_threshold(2000, 10, 100)
    _keep_freed_memory()
    _set_up_jax()
    _escape_missing_characters()
    try:
        try:
            app(words, prog_name="pdeinfer")
        finally:
            sys.stdout.flush()
    except InputError as error:
        _refuse(str(error))
    except MemoryError:
        _refuse("there is not enough memory. Use fewer rows or points, or close other programs.")
    except OSError as error:
        # Python would try the rest of the output again as it exits.
        sys.stdout = None
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _refuse(f"cannot write the output: {error.strerror}. Free some space, or choose another place.")
        if error.errno != errno.EPIPE:
            raise


def _refuse(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(BAD_INPUT)
