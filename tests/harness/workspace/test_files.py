"""Files as people save them."""

import os

import pytest

from roost_harness.workspace import files, guidance
from roost_vm.errors import RoostError

SAVED_AS = [("utf-8", "\n"), ("utf-8", "\r\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


def write(path, text, encoding, newline):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding, newline=newline)
    return path


@pytest.mark.parametrize(("encoding", "newline"), SAVED_AS)
def test_an_edit_keeps_the_encoding_the_line_ends_the_mode_and_a_link(tmp_path, encoding, newline):
    real = write(tmp_path / "real", "é one\ntwo\nthree\n", encoding, newline)
    real.chmod(0o750)
    (link := tmp_path / "link").symlink_to(real)
    assert files.view(link, 1, 2).text == "1\té one\n2\ttwo\n[The file goes on: read from offset 3.]"
    files.edit(link, "one\ntwo", "1\n2", every=False)
    files.edit(link, "three", "3\n4", every=False)
    assert real.read_bytes() == write(tmp_path / "expected", "é 1\n2\n3\n4\n", encoding, newline).read_bytes()
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o750)


def test_an_edit_keeps_bytes_that_are_not_utf8(tmp_path):
    (path := tmp_path / "latin").write_bytes(b"caf\xe9 a a\n")
    assert files.edit(path, " a", " b", every=True) == 2
    assert path.read_bytes() == b"caf\xe9 b b\n"


def test_a_huge_line_is_cut_and_the_next_keeps_its_number(tmp_path):
    (path := tmp_path / "min.js").write_text("x" * 5_000_000 + "\nend")
    assert files.view(path, 1, 10).text == "1\t" + "x" * files.MAX_LINE_CHARS + " […]\n2\tend"


def test_what_cannot_be_shown_is_refused_with_its_cause(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "binary").write_bytes(b"\x7fELF\0")
    (tmp_path / "bad.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(100))
    for name, cause in [("pipe", "not an ordinary file"), ("binary", "neither text"), ("bad.png", "cannot be read")]:
        with pytest.raises(RoostError, match=cause):
            files.view(tmp_path / name, 1, 10)


@pytest.mark.parametrize(("encoding", "newline"), SAVED_AS)
@pytest.mark.parametrize(
    "front_matter", ["name: tea\ndescription: >\n  Brews:\n  well.", "description: Brews: well.\nname: tea"]
)
def test_skills_are_read(tmp_path, front_matter, encoding, newline):
    write(tmp_path / "skills/x/SKILL.md", f"---\n{front_matter}\n---\n\nBoil.\n", encoding, newline)
    skill = guidance.find_skills([], tmp_path, tmp_path)["tea"]
    assert (skill.description, skill.body) == ("Brews: well.", "Boil.")


def test_the_nearest_skill_wins_and_one_without_front_matter_still_loads(tmp_path):
    for folder in ("shared", "home/skills", "home/project/.agents/skills"):
        write(tmp_path / folder / "tea/SKILL.md", folder, "utf-8", "\n")
    shared, home = [tmp_path / "shared"], tmp_path / "home"
    assert guidance.find_skills(shared, home, home)["tea"].description == "home/skills"
    assert guidance.find_skills(shared, home, home / "project")["tea"].body == "home/project/.agents/skills"
