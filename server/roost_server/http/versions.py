"""Versions of values that are saved whole, so that a write cannot undo a change that its sender never saw."""

import hashlib

import msgspec

from roost_vm.errors import ConflictError


def version_of(value: object) -> str:
    """A short hash of anything that JSON can hold. Clients see it, so leave secrets out, or pass their sealed form."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:16]


def require_version(seen: str | None, current: str, what: str) -> None:
    """Refuse a write that was made from another version. One that names none goes through, as with `If-Match`.

    Call this in the transaction, or under the lock, that makes the write. `what` starts a sentence: "The policy".
    """
    if seen is not None and seen != current:
        raise ConflictError(f"{what} changed elsewhere meanwhile. Nothing was saved: look at it again, and then save.")
