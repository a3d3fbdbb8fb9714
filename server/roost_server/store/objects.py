"""Storage of whole objects by key, and its default form: a folder on the host."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from roost_server.settings import Settings
from roost_server.store.disk import sync_folder, write_private
from roost_server.store.settings import StoreSettings
from roost_vm.errors import NotFoundError, UnavailableError

FOLDER_NAME = "objects"


class Entry(NamedTuple):
    key: str
    modified: float


class Shelf(Protocol):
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
    def shelf(self, prefix: str) -> Shelf:
        """`prefix` is roost's own text, such as `users/ID`, and never a guest's."""


def open_objects(settings: Settings) -> ObjectStore:
    own = settings.section(StoreSettings)
    if own.s3_bucket:
        from roost_server.store.s3 import S3Store

        return S3Store(own)
    return FolderStore(settings.state_dir / FOLDER_NAME)


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def shelf(self, prefix: str) -> Shelf:
        return _FolderShelf(self._root / prefix)


class _FolderShelf:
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
                sync_folder(folder.parent)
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
