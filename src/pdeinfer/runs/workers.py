"""A cluster's workers must run this version of pdeinfer, or their answers would be filed under it wrongly."""

from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pdeinfer.errors import InputError


class Workers:
    """Checks the versions of a Dask client's workers, by a standard library function that any can run."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._version = version("pdeinfer")
        self._checked: set[str] = set()
        try:
            client.run_on_scheduler(version, "pdeinfer")
        except PackageNotFoundError:
            raise self._refusal("the Dask scheduler lacks pdeinfer") from None

    def checked_threads(self) -> int:
        """Count the workers' threads. Raise `InputError` if a new worker has another version."""
        threads = self._client.nthreads()
        unchecked = sorted(threads.keys() - self._checked)
        if unchecked:
            answers = self._client.run(version, "pdeinfer", workers=unchecked, on_error="return")
            for address, answer in answers.items():
                self._check(address, answer)
        return sum(threads.values())

    def _check(self, address: str, answer: str | Exception) -> None:
        if isinstance(answer, PackageNotFoundError):
            raise self._refusal(f"the Dask worker at {address} lacks pdeinfer")
        if isinstance(answer, Exception):  # The worker has just been lost.
            return
        if answer != self._version:
            raise self._refusal(f"the Dask worker at {address} runs pdeinfer {answer}, not {self._version}")
        self._checked.add(address)

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"{cause}. Install pdeinfer {self._version} on the cluster and restart it, or leave "
            "--scheduler out."
        )
