"""What the visitors of one share link may use, all together. The owner's own requests count against none of it."""

import math
import time
from collections.abc import Callable

from roost_vm.errors import LimitError

REQUESTS_AT_ONCE = 2000  # A development server sends each module by itself.
REQUESTS_PER_SECOND = 50
BYTES_AT_ONCE = 32 * 2**20
BYTES_PER_SECOND = 4 * 2**20
BYTES_PER_DAY = 5 * 2**30
WAKES_PER_HOUR = 20


class SpentError(LimitError):
    def __init__(self, what: str, seconds: float) -> None:
        self.retry_seconds = max(1, math.ceil(seconds))
        super().__init__(f"This link's limit of {what} is reached. Try again in {self.retry_seconds} s.")


class Bucket:
    """Holds up to `size`, and fills steadily."""

    def __init__(self, size: float, per_second: float, clock: Callable[[], float]) -> None:
        self._size = self._level = size
        self._per_second = per_second
        self._clock = clock
        self._at = clock()

    def seconds_until(self, amount: float) -> float:
        now = self._clock()
        self._level = min(self._size, self._level + (now - self._at) * self._per_second)
        self._at = now
        return max(0, amount - self._level) / self._per_second

    def borrow(self, amount: float) -> float:
        """Take `amount` even if it is not there, and return the seconds until the debt is paid."""
        seconds = self.seconds_until(amount)
        self._level -= amount
        return seconds

    def take(self, what: str) -> None:
        if seconds := self.seconds_until(1):
            raise SpentError(what, seconds)
        self._level -= 1


class Budget:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._requests = Bucket(REQUESTS_AT_ONCE, REQUESTS_PER_SECOND, clock)
        self._pace = Bucket(BYTES_AT_ONCE, BYTES_PER_SECOND, clock)
        self._volume = Bucket(BYTES_PER_DAY, BYTES_PER_DAY / 86400, clock)
        self._wakes = Bucket(WAKES_PER_HOUR, WAKES_PER_HOUR / 3600, clock)

    def request(self) -> None:
        self._requests.take(f"{REQUESTS_PER_SECOND} requests a second")
        self.transfer(0)

    def wake(self) -> None:
        self._wakes.take(f"{WAKES_PER_HOUR} wakes of the machine an hour")

    def transfer(self, size: int) -> float:
        """Count bytes that go either way, and return the seconds for which to hold them back."""
        if seconds := self._volume.seconds_until(0):
            raise SpentError(f"{BYTES_PER_DAY / 2**30:g} GiB a day", seconds)
        self._volume.borrow(size)
        return self._pace.borrow(size)
