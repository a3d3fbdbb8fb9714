"""A folder is read once for all the pages of a listing."""

import os

import pytest

from roost_vm.guest.files import listing
from roost_vm.link.messages.files import ListFolder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_ENTRIES", 2)
    for number in range(40):
        (tmp_path / f"{number:02}").touch()
    os.utime(tmp_path, (0, 0))
    return tmp_path


@pytest.fixture
def readings(monkeypatch):
    paths, real = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: paths.append(path) or real(path))
    return paths


def walk(lister, folder, after=""):
    while after is not None:
        page = lister.page(ListFolder(str(folder), after))
        yield from (entry.name for entry in page.entries)
        after = page.next


def test_two_listings_at_once_read_the_folder_once_each(folder, readings):
    lister = listing.Lister()
    first, second = zip(*zip(walk(lister, folder), walk(lister, folder), strict=True), strict=True)
    assert list(first) == list(second) == [f"{number:02}" for number in range(40)]
    assert len(readings) == 2
    assert list(walk(lister, folder, "37x")) == ["38", "39"]


def test_a_change_between_pages_shows(folder):
    names = walk(listing.Lister(), folder)
    next(names)
    (folder / "39").rename(folder / "38b")
    assert list(names)[-2:] == ["38", "38b"]


def test_a_folder_that_keeps_changing_is_not_read_for_every_page(folder, readings):
    names = []
    for name in walk(listing.Lister(), folder):
        names.append(name)
        os.utime(folder, (0, len(names)))
    assert (len(names), len(readings)) == (40, listing.MAX_READINGS)
