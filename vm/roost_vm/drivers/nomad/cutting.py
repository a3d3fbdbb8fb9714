"""Where a disk is cut into pieces, so that a small change alters few of them."""

import errno
import os
import zlib
from collections.abc import Iterator
from typing import IO

from roost_vm.link.messages.fleet import MAX_PIECE_BYTES

BLOCK_BYTES = 1024 * 1024
TAR_BLOCK_BYTES = 512
MIN_TAR_PIECE_BYTES = 256 * 1024
TAR_BLOCKS_PER_CUT = 1024
_ZEROS = bytes(BLOCK_BYTES)


def cut_image(descriptor: int) -> Iterator[tuple[int, bytes]]:
    """Each block that is not all zeros, with its offset. Holes are skipped unread."""
    offset = 0
    while True:
        try:
            offset = os.lseek(descriptor, offset, os.SEEK_DATA) // BLOCK_BYTES * BLOCK_BYTES
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        block = os.pread(descriptor, BLOCK_BYTES, offset)
        if block != _ZEROS[: len(block)]:
            yield offset, block
        offset += BLOCK_BYTES


def cut_tar(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """All of the stream, in pieces that end where the content says.

    A file that grows shifts all that follows it, so cuts at fixed offsets would change every later piece. The shift is
    always by whole tar blocks, so only their ends need be considered.
    """
    offset, piece = 0, bytearray()
    while block := stream.read(TAR_BLOCK_BYTES):
        piece += block
        marked = len(piece) >= MIN_TAR_PIECE_BYTES and zlib.crc32(block) % TAR_BLOCKS_PER_CUT == 0
        if marked or len(piece) >= MAX_PIECE_BYTES:
            yield offset, bytes(piece)
            offset += len(piece)
            piece.clear()
    if piece:
        yield offset, bytes(piece)
