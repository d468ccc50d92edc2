"""The equations rewritten for the solver: which field each one tests, and its impulses and switches."""

from pdeinfer.errors import InputError


class NotApplicable(InputError):
    """The problem has no formulation that the solver can discretise."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the solver does not apply: {reason}. Use --method pinn.")
        self.reason = reason
