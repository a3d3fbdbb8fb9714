"""The limit on failed logins from one address."""

import ipaddress
import time
from collections import OrderedDict
from collections.abc import Callable

from roost_vm.errors import LimitError

MAX_FAILURES = 10
WINDOW_SECONDS = 60
MAX_ADDRESSES = 50_000


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failures: OrderedDict[str, list[float]] = OrderedDict()

    def attempt(self, address: str) -> None:
        """Count an attempt as failed until `succeeded` says otherwise, so that parallel guesses count too."""
        key, now = network_of(address), self._clock()
        recent = [at for at in self._failures.get(key, ()) if now - at < WINDOW_SECONDS]
        if len(recent) >= MAX_FAILURES:
            raise LimitError(
                f"The limit of {MAX_FAILURES} failed logins a minute is reached for this address. Wait a minute."
            )
        self._failures[key] = [*recent, now]
        self._failures.move_to_end(key)
        if len(self._failures) > MAX_ADDRESSES:
            self._failures.popitem(last=False)

    def succeeded(self, address: str) -> None:
        if recent := self._failures.get(network_of(address)):
            recent.pop()


def network_of(address: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return address
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or ipaddress.ip_network((parsed, 64), strict=False))
    return address
