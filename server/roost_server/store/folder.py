"""Objects in a folder on the host, which is the default."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from roost_server.store.disk import write_private
from roost_server.store.objects import Entry, Objects
from roost_vm import durable
from roost_vm.errors import NotFoundError, UnavailableError

FOLDER_NAME = "objects"


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def under(self, prefix: str) -> Objects:
        return _FolderObjects(self._root / prefix)


class _FolderObjects:
    def __init__(self, root: Path) -> None:
        self._root = root

    def entries(self, prefix: str = "") -> list[Entry]:
        with _failures():
            files = (path for path in (self._root / prefix).rglob("*") if not path.name.startswith("."))
            return [Entry(str(path.relative_to(self._root)), path.stat().st_mtime) for path in files if path.is_file()]

    def get(self, key: str, into: IO[bytes]) -> None:
        with _failures():
            try:
                with open(self._root / key, "rb") as file:
                    shutil.copyfileobj(file, into)
            except FileNotFoundError:
                raise NotFoundError(f"The store has no {key}.") from None

    def put(self, key: str, source: IO[bytes], *, replace: bool = True) -> bool:
        path = self._root / key
        with _failures():
            missing = [folder for folder in path.parents if not folder.exists()]
            path.parent.mkdir(parents=True, exist_ok=True)
            written = write_private(path, source, replace=replace)
            for folder in missing:
                durable.flush(folder.parent)
        return written

    def delete(self, key: str) -> None:
        with _failures():
            (self._root / key).unlink(missing_ok=True)

    def clear(self, prefix: str = "") -> None:
        with _failures(), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._root / prefix)


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"The server's object folder failed: {error.strerror}.") from error
