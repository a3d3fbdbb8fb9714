"""Real packages from npm, kept in the cache and served on loopback under the registry's usual name."""

import asyncio
import base64
import hashlib
import json
import platform
import subprocess

from roost_server.settings import cache_dir
from roost_vm.image import newer
from tests.support.hosts.containers import shared_images
from tests.support.stand_ins.registries import default_host, static

PLATFORM = {"os": "linux", "cpu": "arm64" if platform.machine() == "aarch64" else "x64", "libc": "glibc"}
OF_THE_LOCK = ("resolved", "integrity", "optional", "peer")


def _fetch(packages):
    """Each package that npm would install, as its lock file has it, with its tarball if it is for this platform."""
    folder = cache_dir() / "test-programs" / f"npm-{hashlib.sha256(repr(packages).encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)

    def npm(*arguments):
        options = ["--prefix", folder, "--cache", folder, "--loglevel", "error"]
        subprocess.run(["npm", *arguments, *options], check=True, stdout=subprocess.DEVNULL)

    if not (folder / "package-lock.json").exists():
        npm("install", "--package-lock-only", "--no-audit", *packages)
    found = []
    for place, entry in json.loads((folder / "package-lock.json").read_text())["packages"].items():
        if place:
            digest = base64.b64decode(entry["integrity"].removeprefix("sha512-")).hex()
            tarball = folder / "_cacache/content-v2/sha512" / digest[:2] / digest[2:4] / digest[4:]
            fits = all(ours in entry.get(field, [ours]) for field, ours in PLATFORM.items())
            found.append(({"name": place.rpartition("node_modules/")[2]} | entry, tarball if fits else None))
    if missing := ["{name}@{version}".format_map(entry) for entry, file in found if file and not file.exists()]:
        npm("cache", "add", *missing)
    return found


async def registry_of(packages):
    """A handler that serves these packages and all that they need. Call it while there is a network."""
    files, listings = {}, {}
    for entry, tarball in await asyncio.to_thread(_fetch, packages):
        name, version = entry["name"], entry["version"]
        files[path := f"/{name}/-/{version}.tgz"] = tarball
        manifest = {field: value for field, value in entry.items() if field not in OF_THE_LOCK}
        manifest["dist"] = {"tarball": f"https://{default_host('npm')}{path}", "integrity": entry["integrity"]}
        listing = listings.setdefault(name, {"name": name, "dist-tags": {"latest": version}, "versions": {}})
        listing["versions"][version] = manifest
    return static(files | {f"/{name}": json.dumps(listing).encode() for name, listing in listings.items()})


async def newer_programs():
    """The folder with a current Node that `make install` would give sandboxes."""
    archive = await shared_images().programs() / newer.ARCHIVE
    folder = cache_dir() / "test-programs" / archive.parent.name
    if not folder.exists():
        (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
        await asyncio.to_thread(subprocess.run, ["tar", "xf", archive, "-C", draft], check=True)
        draft.rename(folder)
    return folder / newer.PREFIX.lstrip("/")
