"""The file tools on files, names and globs as people and their programs make them."""

import base64
import io
import os
import subprocess
import unicodedata

import pytest
from PIL import ExifTags, Image

from roost_harness.toolbox.files import Search
from roost_harness.workspace.hooks import Hooks
from roost_harness.workspace.local import LocalWorkspace
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent_workspace import EditFile, PreviewChange, SaveFile, ViewFile
from roost_vm.tasks import Tasks

FRENCH = "Le café est fermé à Noël, après l\u2019été.\n"
DECOMPOSED = unicodedata.normalize("NFD", "café.txt")


@pytest.fixture
def workspace(tmp_path):
    return LocalWorkspace({"HOME": str(tmp_path), "PATH": os.defpath}, Hooks((), ()), Tasks())


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "mark"), [("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"), ("cp1252", "")]
)
async def test_read_write_and_edit_keep_to_how_a_file_was_saved(workspace, tmp_path, encoding, mark, end):
    def saved(text):
        return (mark + text.replace("\n", end)).encode(encoding)

    (path := tmp_path / "f").write_bytes(saved(FRENCH + "one\ntwo\n"))
    assert (await workspace.view_file(ViewFile("~", "f"))).text == f"1\t{FRENCH}2\tone\n3\ttwo"
    await workspace.edit_file(EditFile("~", "f", "one\ntwo", "thé\n2\n3"))
    assert path.read_bytes() == saved(FRENCH + "thé\n2\n3\n")
    same = await workspace.preview_change(PreviewChange(SaveFile("~", "f", FRENCH + "thé\n2\n3\n")))
    assert same.summary == "Leaves the file as it is."
    await workspace.save_file(SaveFile("~", "f", "é\nb\n"))
    assert path.read_bytes() == saved("é\nb\n")


async def test_a_character_that_the_encoding_lacks_is_refused(workspace, tmp_path):
    (path := tmp_path / "f").write_bytes(before := FRENCH.encode("cp1252"))
    for request in (EditFile("~", "f", "café", "茶"), SaveFile("~", "f", "茶")):
        with pytest.raises(RoostError, match="which has no '茶'"):
            await workspace.perform(request)
    assert path.read_bytes() == before


async def test_each_match_keeps_its_own_line_ends(workspace, tmp_path):
    (path := tmp_path / "f").write_bytes(b"a\nb\n-\na\r\nb\r\n")
    with pytest.raises(RoostError, match="2 times"):
        await workspace.edit_file(EditFile("~", "f", "a\nb", "x"))
    await workspace.edit_file(EditFile("~", "f", "a\nb", "x\ny\nz", every=True))
    assert path.read_bytes() == b"x\ny\nz\n-\nx\r\ny\r\nz\r\n"


async def test_a_hard_link_shows_each_change(workspace, tmp_path):
    (tmp_path / "f").write_text("one")
    (other := tmp_path / "g").hardlink_to(tmp_path / "f")
    await workspace.edit_file(EditFile("~", "f", "one", "three"))
    assert other.read_text() == "three"
    await workspace.save_file(SaveFile("~", "f", "2"))
    assert other.read_text() == "2"


@pytest.mark.parametrize(
    ("stored", "asked"),
    [(DECOMPOSED, "café.txt"), ("Ada\u2019s.txt", "Ada's.txt"), ("a\xa0b", "a b"), ("9\u202fAM", "9 AM")],
)
async def test_a_name_is_found_by_its_looks(workspace, tmp_path, stored, asked):
    (tmp_path / stored).mkdir()
    (tmp_path / stored / stored).write_text("one")
    await workspace.edit_file(EditFile("~", f"{asked}/{asked}", "one", "two"))
    assert (await workspace.view_file(ViewFile("~", f"{asked}/{asked}"))).text == "1\ttwo"


async def test_names_that_look_alike_are_listed_and_never_overwritten_by_a_guess(workspace, tmp_path):
    for name in ("a\xa0b", "a\u202fb", "it\u2019s", DECOMPOSED):
        (tmp_path / name).write_text("old")
    with pytest.raises(RoostError, match=r"a\\xa0b.*a\\u202fb"):
        await workspace.view_file(ViewFile("~", "a b"))
    with pytest.raises(RoostError, match="Give that name exactly"):
        await workspace.save_file(SaveFile("~", "it's", "new"))
    await workspace.save_file(SaveFile("~", "café.txt", "new"))
    assert sorted(each.read_text() for each in tmp_path.iterdir()) == ["new", "old", "old", "old"]


@pytest.mark.parametrize(
    ("path", "glob", "found"),
    [
        (".", "./src/*.py", "a.py"),
        (".", "*.py, *.ts", "a.py b.ts"),
        (".", "*.{py,ts}|*.md", "a.py b.ts c.md"),
        (".", "src/", "a.py b.ts"),
        (".", "!*.md", "a.py b.ts"),
        ("src", "lib/*.ts", "b.ts"),
        ("src", "src/**/*.ts", "b.ts"),
        (".", "{home}/src/**/*.ts", "b.ts"),
        (".", "~/src/*.py", "a.py"),
        (".", r".*\.py$", None),
        (".", "py", None),
    ],
)
def test_a_glob_finds_the_files_meant_or_fails(tmp_path, path, glob, found):
    (tmp_path / "src/lib").mkdir(parents=True)
    for name in ("src/a.py", "src/lib/b.ts", "c.md"):
        (tmp_path / name).write_text("needle\n")
    command = Search("needle", path, glob.replace("{home}", str(tmp_path))).command()
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    done = subprocess.run(["bash", "-c", command], cwd=tmp_path, env=environment, capture_output=True, text=True)
    names = sorted(os.path.basename(line.split(":")[0]) for line in done.stdout.splitlines())
    assert (" ".join(names), done.returncode) == ((found, 0) if found else ("", 3))


@pytest.mark.parametrize(
    ("name", "size", "noisy", "shown"),
    [
        ("photo.jpg", (4032, 3024), False, (1500, 2000)),
        ("long.png", (400, 10_000), False, (80, 2000)),
        ("heavy.png", (1200, 1200), True, (1200, 1200)),
    ],
)
async def test_a_large_picture_is_scaled_down_and_upright(workspace, tmp_path, name, size, noisy, shown):
    picture = Image.frombytes("RGB", size, os.urandom(size[0] * size[1] * 3)) if noisy else Image.new("RGB", size)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if name == "photo.jpg" else 1
    picture.save(tmp_path / name, exif=exif)
    image = (await workspace.view_file(ViewFile("~", name))).image
    seen = Image.open(io.BytesIO(base64.b64decode(image.data)))
    assert (seen.size, seen.get_format_mimetype()) == (shown, image.media_type)
    assert len(image.data) <= 5_000_000
