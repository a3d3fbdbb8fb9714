"""Gives each name an address of its own, so that a connection's address tells where it is meant to go. No I/O."""

import zlib
from ipaddress import IPv4Address

from roost_vm.redirection import FIRST_ADDRESS, LAST_ADDRESS

MAX_NAMES = 50_000
NAMELESS_ADDRESS = str(IPv4Address(LAST_ADDRESS) - 1)
"""For every name past the limit. HTTPS still works there, since it names its host itself."""
_FIRST = IPv4Address(FIRST_ADDRESS) + 1
_COUNT = int(IPv4Address(NAMELESS_ADDRESS)) - int(_FIRST)


class Addresses:
    """An address is never taken back, since a program may keep one for as long as it runs, whatever the TTL says."""

    def __init__(self, limit: int = MAX_NAMES) -> None:
        self._limit = limit
        self._names: dict[str, str] = {}

    def address_of(self, name: str) -> str:
        """It follows from the name, so that it is nearly always the same after a cold boot too."""
        place = zlib.crc32(name.encode())
        while self._names.get(address := str(_FIRST + place % _COUNT), name) != name:
            place += 1
        if address not in self._names and len(self._names) >= self._limit:
            return NAMELESS_ADDRESS
        self._names[address] = name
        return address

    def name_at(self, address: str) -> str:
        """Empty for an address that no name has."""
        return self._names.get(address, "")
