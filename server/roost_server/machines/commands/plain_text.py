"""What a program in a machine printed, as text that is safe to store and to show."""

import codecs
import re
from collections.abc import AsyncIterable, AsyncIterator

from roost_harness.text import printable

_SEQUENCES = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][0-B]|[c78=>])")


def plain(text: str) -> str:
    """Without colours. Each redrawing of a progress bar becomes a line."""
    return printable(re.sub(r"\r+\n?", "\n", _SEQUENCES.sub("", text)))


async def plain_pieces(output: AsyncIterable[bytes]) -> AsyncIterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    async for data in output:
        if text := plain(decoder.decode(data)):
            yield text
