"""Finding Firecracker, and downloading it from a local stand-in for its releases page."""

import asyncio
import hashlib
import io
import tarfile

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from roost_vm.drivers.firecracker import release as release_module
from roost_vm.drivers.firecracker.release import Release
from roost_vm.errors import RoostError
from roost_vm.image.architecture import ARCHITECTURES, X86_64
from roost_vm.image.cache import Cache

ARCHIVE = "/v1.17.0/firecracker-v1.17.0-x86_64.tgz"


def script(version="1.17.0"):
    return f"#!/bin/sh\necho Firecracker v{version}\n".encode()


def program(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def archive_of(*programs):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in ("../escaped", *(f"release-v1.17.0-x86_64/{each}-v1.17.0-x86_64" for each in programs)):
            member = tarfile.TarInfo(name)
            member.size = len(script())
            archive.addfile(member, io.BytesIO(script()))
    return packed.getvalue()


class Releases:
    def __init__(self, folder):
        self.folder, self.files, self.asked = folder, {ARCHIVE: archive_of("firecracker", "jailer")}, []

    async def handle(self, request):
        self.asked.append(request.path)
        return web.Response(body=self.files[request.path]) if request.path in self.files else web.Response(status=404)

    @property
    def digest(self):
        return hashlib.sha256(self.files[ARCHIVE]).hexdigest()

    def release(self, configured=None, digests=None):
        digests = {"x86_64": self.digest} if digests is None else digests
        return Release(Cache(self.folder / "cache"), X86_64, configured, self.url, digests)


@pytest.fixture
async def releases(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    releases, app = Releases(tmp_path), web.Application()
    app.router.add_get("/{path:.*}", releases.handle)
    async with TestServer(app, host="127.0.0.1") as server:
        releases.url = str(server.make_url("/"))
        yield releases


async def test_the_release_is_downloaded_once_and_only_its_two_programs_are_kept(releases):
    first, second = await asyncio.gather(releases.release().programs(), releases.release().programs())
    assert (first, first.version) == (second, "1.17.0")
    assert releases.asked == [ARCHIVE]
    assert {path for path in releases.folder.rglob("*") if path.is_file()} == {first.firecracker, first.jailer}


async def test_an_archive_that_differs_from_the_pinned_digest_is_discarded_whatever_is_published(releases):
    releases.files[f"{ARCHIVE}.sha256.txt"] = releases.digest.encode()
    with pytest.raises(RoostError, match=f"SHA-256 {releases.digest} instead of 06094a11.*discarded"):
        await releases.release(digests=release_module.DIGESTS).programs()
    assert not list((releases.folder / "cache").iterdir())


def test_every_architecture_has_a_pinned_digest():
    assert set(release_module.DIGESTS) == {each.machine for each in ARCHITECTURES}


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"<html>", "Cannot unpack"), (archive_of("firecracker"), "has no jailer")],
    ids=["page", "half"],
)
async def test_a_wrong_archive_is_named(releases, content, reason):
    releases.files[ARCHIVE] = content
    with pytest.raises(RoostError, match=reason):
        await releases.release().programs()


async def test_a_failed_download_says_what_to_do_instead(releases):
    releases.files.clear()
    with pytest.raises(RoostError, match=r"Cannot download .*status 404.*ROOST_FIRECRACKER"):
        await releases.release(digests=release_module.DIGESTS).programs()


async def test_an_endless_download_is_cut_off(releases, monkeypatch):
    monkeypatch.setattr(release_module, "MAX_ARCHIVE_BYTES", 10)
    with pytest.raises(RoostError, match="over the limit"):
        await releases.release().programs()


async def test_the_setting_comes_before_path_and_path_before_a_download(releases):
    on_path = program(releases.folder / "bin/firecracker", script("1.17.2"))
    named = program(releases.folder / "opt/firecracker-v1.18.0-x86_64", script("1.18.0"))
    jailer = program(releases.folder / "opt/jailer-v1.18.0-x86_64", b"")
    assert (await releases.release(named).programs()).jailer == jailer
    found = await releases.release().programs()
    assert (found.firecracker, found.version, releases.asked) == (on_path, "1.17.2", [])
    with pytest.raises(RoostError, match="install the `jailer`"):
        found.require_jailer()


@pytest.mark.parametrize(
    ("content", "reason"),
    [(script("1.16.1"), "1.16.1, which is too old"), (b"#!/bin/sh\n", "is not Firecracker"), (None, "not a program")],
)
async def test_an_unfit_program_is_an_error_and_never_a_silent_download(releases, content, reason):
    path = releases.folder / "firecracker"
    with pytest.raises(RoostError, match=reason):
        await releases.release(program(path, content) if content else path).programs()
    assert releases.asked == []
