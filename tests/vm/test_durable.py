"""Writing a file whole or not at all."""

import os

import pytest

from roost_vm import durable


def test_the_content_is_synced_before_it_has_its_name_and_the_name_after(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_bytes(b"old")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor), path.read_bytes())))
    with durable.writing(path, mode=0o600) as file:
        file.write(b"newer")
    (content, meanwhile), (folder, afterwards) = synced
    assert (content.st_ino, content.st_size, meanwhile) == (path.stat().st_ino, 5, b"old")
    assert (folder.st_ino, afterwards) == (tmp_path.stat().st_ino, b"newer")
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_failed_or_refused_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    (tmp_path / "draft").write_bytes(b"from before a crash")
    with pytest.raises(TypeError), durable.writing(path, draft_name="draft") as file:
        file.writelines([b"half", None])
    with pytest.raises(FileExistsError), durable.writing(path, replace=False) as file:
        file.write(b"new")
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"file": b"old"}
