"""Storage of whole objects by key."""

from typing import IO, NamedTuple, Protocol


class Entry(NamedTuple):
    key: str
    modified: float


class Objects(Protocol):
    """The objects under one prefix. Every method blocks, and raises `UnavailableError` if the store fails."""

    def entries(self, prefix: str = "") -> list[Entry]:
        """What is below the folder `prefix`, which ends in a slash."""

    def get(self, key: str, into: IO[bytes]) -> None:
        """Raises `NotFoundError` if there is none."""

    def put(self, key: str, source: IO[bytes], *, replace: bool = True) -> bool:
        """Store it whole and durably, or not at all. Without `replace`, return False if the key is taken."""

    def delete(self, key: str) -> None: ...

    def clear(self, prefix: str = "") -> None:
        """Delete everything below the folder `prefix`."""


class ObjectStore(Protocol):
    def under(self, prefix: str) -> Objects:
        """`prefix` is roost's own text, such as `users/ID`, and never a guest's."""
