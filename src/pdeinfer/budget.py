"""A limit on solves or iterations. No clock enters it, so a seed gives the same answer on every machine."""

import math
from dataclasses import dataclass


@dataclass
class Budget:
    limit: float = math.inf
    spent: int = 0

    def spend(self, count: int = 1) -> None:
        self.spent += count

    @property
    def is_exhausted(self) -> bool:
        return self.spent >= self.limit
