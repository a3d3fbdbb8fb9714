"""A machine's chunks in S3, as a runner reaches them with the credentials that the gateway lent it."""

import threading
from typing import IO

from roost_server.store.objects import Objects
from roost_vm.errors import UnavailableError
from roost_vm.link.messages.fleet import ChunkAccess


class LentStore:
    """It connects on first use: loading the SDK would slow down every wake on the node that has the disk."""

    def __init__(self, access: ChunkAccess | None) -> None:
        self._access = access
        self._connecting = threading.Lock()
        self._objects: Objects | None = None

    def get(self, key: str, into: IO[bytes]) -> None:
        self._connected().get(key, into)

    def put(self, key: str, source: IO[bytes]) -> None:
        self._connected().put(key, source, replace=False)

    def _connected(self) -> Objects:
        if self._access is None:
            raise UnavailableError("The machine's disk must come from S3, which is failing. Check the s3_* settings.")
        with self._connecting:
            if self._objects is None:
                from roost_server.store.s3 import lent_objects

                self._objects = lent_objects(self._access)
            return self._objects
