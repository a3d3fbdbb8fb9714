"""What the visitors of one share link may use, together and each. The owner's requests count against none of it."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable

from roost_vm.errors import LimitError

REQUESTS_AT_ONCE = 4000  # A development server sends each module by itself.
REQUESTS_PER_SECOND = 50
BYTES_AT_ONCE = 32 * 2**20
BYTES_PER_SECOND = 4 * 2**20
BYTES_PER_DAY = 5 * 2**30
WAKES_PER_HOUR = 20
VISITORS_PART = 0.5
"""Of each limit but the wakes, so that no one address can use a link up."""
KEPT_VISITORS = 256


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


class _Traffic:
    def __init__(self, part: float, whose: str, clock: Callable[[], float]) -> None:
        self._requests = Bucket(REQUESTS_AT_ONCE * part, REQUESTS_PER_SECOND * part, clock)
        self._pace = Bucket(BYTES_AT_ONCE * part, BYTES_PER_SECOND * part, clock)
        self._volume = Bucket(BYTES_PER_DAY * part, BYTES_PER_DAY * part / 86400, clock)
        self._part, self._whose = part, whose

    def request(self) -> None:
        self.transfer(0)
        self._requests.take(f"{REQUESTS_PER_SECOND * self._part:g} requests a second{self._whose}")

    def transfer(self, size: int) -> float:
        if seconds := self._volume.seconds_until(0):
            raise SpentError(f"{BYTES_PER_DAY * self._part / 2**30:g} GiB a day{self._whose}", seconds)
        self._volume.borrow(size)
        return self._pace.borrow(size)


class Budget:
    """A visitor's own part is charged first, so that what they are refused costs the others nothing."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._all = _Traffic(1, "", clock)
        self._visitors: OrderedDict[str, _Traffic] = OrderedDict()
        self._wakes = Bucket(WAKES_PER_HOUR, WAKES_PER_HOUR / 3600, clock)

    def request(self, visitor: str) -> None:
        self._of(visitor).request()
        self._all.request()

    def wake(self) -> None:
        self._wakes.take(f"{WAKES_PER_HOUR} wakes of the machine an hour")

    def transfer(self, visitor: str, size: int) -> float:
        """Count bytes that go either way, and return the seconds for which to hold them back."""
        return max(self._of(visitor).transfer(size), self._all.transfer(size))

    def _of(self, visitor: str) -> _Traffic:
        own = self._visitors.pop(visitor, None) or _Traffic(VISITORS_PART, " from one address", self._clock)
        self._visitors[visitor] = own
        if len(self._visitors) > KEPT_VISITORS:
            self._visitors.popitem(last=False)
        return own
