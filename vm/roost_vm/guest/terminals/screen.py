"""What the rest of roost needs of a screen emulator."""

from collections.abc import Generator
from typing import Protocol


class Listener(Protocol):
    """Told, during `feed` or later, of what a program asks of its terminal."""

    def reply(self, answer: bytes) -> None: ...

    def ring(self) -> None: ...

    def retitle(self, title: str) -> None: ...

    def notify(self, title: str, body: str) -> None: ...


class Emulator(Protocol):
    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows."""

    @property
    def cursor(self) -> tuple[int, int]:
        """Column and row, from zero."""

    def feed(self, output: bytes) -> None: ...

    @property
    def has_work(self) -> bool:
        """Whether a flood has ended and is still unparsed. What followed it may hold a query, so call `work` soon."""

    def work(self) -> None:
        """One quick step. Call it only while there is work."""

    def resize(self, cols: int, rows: int) -> None: ...

    def draw(self) -> tuple[bytes, int]:
        """Sequences that give a fresh terminal the same screens, cursor and modes; and how long history is.

        In a flood the length is an estimate, but zero only if the sequences leave no history out.
        """

    def draw_with_history(self) -> Generator[bytes, None, None]:
        """The same with history, as it is at the first step. Each step is quick, and `feed` may come between two.

        Any number of pieces at the start may be left out, at the cost of the oldest lines.
        """

    def deafen(self) -> None:
        """Let go of the listener, so that no cycle keeps megabytes of history alive. Feed nothing afterwards."""

    def text(self, history_lines: int) -> str:
        """The screen as plain text, below up to `history_lines` of history."""
