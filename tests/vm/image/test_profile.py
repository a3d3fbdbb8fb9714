"""Reading profiles as operators write them."""

import pytest

from roost_vm.errors import NotFoundError, RoostError
from roost_vm.image import code, root
from roost_vm.image.profile import Profile, Profiles


def load(folder, **files):
    for name, content in files.items():
        path = folder / "work" / name.replace("__", "/").replace("_", ".")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return Profiles(folder).load("work")


def test_the_default_needs_no_folder(tmp_path):
    assert Profiles(tmp_path / "none").load("default") == Profile()


@pytest.mark.parametrize(("start", "end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n"), (b"", b"\r")])
def test_files_may_have_a_byte_order_mark_and_any_line_ending(tmp_path, start, end):
    described = start + b'packages = ["g++"]' + end + b"systemd = true" + end
    profile = load(tmp_path, profile_toml=described, setup_sh=start + b"#!/bin/bash" + end + b"true" + end)
    assert profile == Profile("work", ("g++",), "#!/bin/bash\ntrue\n", None, systemd=True)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'package = ["gcc"]', "unknown field `package`"),
        (b'packages = "gcc"', "Expected `array`"),
        (b'packages = ["gcc make"]', r"packages\[0\]"),
        (b"packages = [gcc]", "line 1"),
        ('packages = ["gcc"]'.encode("utf-16-le"), "not UTF-8"),
        ("packages = [“gcc”]".encode(), "plain quotes"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, reason):
    with pytest.raises(RoostError, match=rf"profile\.toml .*{reason}"):
        load(tmp_path, profile_toml=content)


@pytest.mark.parametrize("name", ["wrok", "../work", ""])
def test_an_unknown_profile_lists_the_known_ones(tmp_path, name):
    load(tmp_path, setup_sh=b"true")
    with pytest.raises(NotFoundError, match=r"The profiles are: default, .*work"):
        Profiles(tmp_path).load(name)


def test_a_profiles_skills_add_to_the_built_in_ones_and_need_no_new_root(tmp_path):
    built_in = code.skills_of(Profile())
    replaced = min(name.partition("/")[0] for name in built_in if "/" in name)
    profile = load(tmp_path, skills__deploy__SKILL_md=b"new", **{f"skills__{replaced}__own_txt": b"ours"})
    skills = code.skills_of(profile)
    assert skills["deploy/SKILL.md"].content == b"new"
    assert [name for name in skills if name.startswith(f"{replaced}/")] == [f"{replaced}/own.txt"]
    assert {name for name in built_in if not name.startswith(f"{replaced}/")} < set(skills)
    assert root.recipe(profile) == root.recipe(Profile()) != root.recipe(Profile(packages=("gcc",)))
