"""Which entries of a log its rewinds have set aside.

A rewind deletes nothing. It is one more entry, which says that the conversation goes on from an earlier one. So an
undo is a rewind as well: to the entry just before the rewind.
"""

from collections.abc import Sequence
from typing import TypeAlias

Rewinds: TypeAlias = Sequence[Sequence[int]]
"""For each rewind, oldest first: its own place in the log, and that of the entry that it goes on from."""


def set_aside(rewinds: Rewinds) -> list[range]:
    spans: list[range] = []
    for seq, kept_seq in reversed(rewinds):
        if not spans or seq < spans[-1].start:
            spans.append(range(kept_seq + 1, seq))
    return spans


def is_set_aside(rewinds: Rewinds, seq: int) -> bool:
    return any(seq in span for span in set_aside(rewinds))
