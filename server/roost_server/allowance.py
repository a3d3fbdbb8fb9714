"""A cap on how much of something each user, machine or address holds at once."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from roost_vm.errors import LimitError


class Allowance:
    def __init__(self, limit: int, what: str) -> None:
        self._limit = limit
        self._what = what
        self._held: Counter[str] = Counter()

    @contextlib.contextmanager
    def take(self, holder: str, amount: int = 1) -> Iterator[None]:
        if self._held[holder] + amount > self._limit:
            raise LimitError(f"roost's limit of {self._limit:,} {self._what} is reached. Try again when some are done.")
        self._held[holder] += amount
        try:
            yield
        finally:
            self._held[holder] -= amount
            if not self._held[holder]:
                del self._held[holder]
