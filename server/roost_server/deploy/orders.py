"""Recent orders of certificates. Authorities ration successes and failures, so the count must outlast a restart."""

from pathlib import Path

import msgspec

from roost_server.store.disk import write_private
from roost_vm.errors import RoostError

WEEK_SECONDS = 7 * 24 * 3600
PAUSE_SECONDS = (0, 120, 900, 2700, 3 * 3600, 6 * 3600)
"""After the first, second and later failures in a row. Let's Encrypt allows five in an hour."""
FORGET_SECONDS = 24 * 3600


class Failure(msgspec.Struct, frozen=True):
    message: str
    in_a_row: int
    retry_at: float


class _Kept(msgspec.Struct):
    issued: list[tuple[str, float]] = []
    failures: dict[str, Failure] = {}


class Orders:
    """`who` is a user's id for a preview's name, and the domain for the server's own."""

    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            self._kept = msgspec.json.decode(file.read_bytes(), type=_Kept)
        except (OSError, msgspec.DecodeError):
            self._kept = _Kept()

    def this_week(self, now: float) -> list[str]:
        """For each certificate for a new name, who got it."""
        return [who for who, at in self._kept.issued if now - at < WEEK_SECONDS]

    def holding_back(self, who: str, now: float) -> Failure | None:
        failure = self._kept.failures.get(who)
        return failure if failure and now < failure.retry_at else None

    def failed(self, who: str, message: str, now: float, not_before: float) -> None:
        last = self._kept.failures.get(who)
        earlier = last.in_a_row if last and now - last.retry_at < FORGET_SECONDS else 0
        pause = PAUSE_SECONDS[min(earlier, len(PAUSE_SECONDS) - 1)]
        self._kept.failures[who] = Failure(message, earlier + 1, max(now + pause, not_before))
        self._save()

    def succeeded(self, who: str, now: float, new_name: bool) -> None:
        self._kept.failures.pop(who, None)
        self._kept.issued = [each for each in self._kept.issued if now - each[1] < WEEK_SECONDS]
        if new_name:
            self._kept.issued.append((who, now))
        self._save()

    def _save(self) -> None:
        try:
            write_private(self.file, msgspec.json.encode(self._kept))
        except OSError as error:
            raise RoostError(f"Cannot write {self.file}: {error.strerror}.") from None
