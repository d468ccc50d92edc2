"""What the solver for boxes and the solver for meshes share."""

from pdeinfer.errors import InputError


class NotApplicable(InputError):
    """The problem has no formulation that the solver can discretise."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the solver does not apply: {reason}. Use --method pinn.")
        self.reason = reason
