"""Stand-ins for a Python index, an npm registry and an apt archive, each with one tiny package."""

import functools
import hashlib
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile

from aiohttp import web


def static(files):
    """A handler for paths that map to bytes, text (as HTML) or a file."""

    async def serve(request):
        match files.get(request.path):
            case None:
                raise web.HTTPNotFound
            case bytes(body):
                return web.Response(body=body)
            case str(page):
                return web.Response(text=page, content_type="text/html")
            case path:
                return web.FileResponse(path)

    return serve


@functools.cache
def default_host(program):
    """Where `pip` or `npm` gets packages when nothing is configured."""
    command = {
        "pip": [sys.executable, "-m", "pip", "download", "--help"],
        "npm": ["npm", "config", "get", "registry", "--userconfig=/none/user", "--globalconfig=/none/global"],
    }[program]
    bare = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull}
    printed = subprocess.run(command, env=bare, cwd="/", capture_output=True, text=True, check=True).stdout
    return re.search(r"https://([\w.]+)/(simple|$)", printed)[1]


def python_index():
    """`pip install greeting` gives the module `greeting`."""
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeting.py", "print('hello from pip')")
        archive.writestr("greeting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n")
        archive.writestr("greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("greeting-1.dist-info/RECORD", "")
    name = "greeting-1-py3-none-any.whl"
    return static({"/simple/greeting/": f'<a href="/{name}">{name}</a>', f"/{name}": wheel.getvalue()})


def npm_registry(host):
    """`npm install greeting` gives the module `greeting`, and a command of that name."""
    manifest = {"name": "greeting", "version": "1.0.0", "bin": {"greeting": "index.js"}}
    program = "#!/usr/bin/env node\nconsole.log('hello from npm')"
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest), "index.js": program}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    version = manifest | {"dist": {"tarball": f"https://{host}/greeting.tgz"}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return static({"/greeting": json.dumps(listing).encode(), "/greeting.tgz": packed.getvalue()})


def apt_archive(folder):
    """A flat, unsigned archive in which `greeting` installs /greeting."""
    control = "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: A <a@example.com>\nDescription: Hello\n"
    (folder / "package/DEBIAN").mkdir(parents=True, mode=0o755)
    (folder / "package/DEBIAN/control").write_text(control)
    (folder / "package/greeting").write_text("hello from apt\n")
    build = ["dpkg-deb", "--root-owner-group", "--build", folder / "package", folder / "greeting.deb"]
    subprocess.run(build, check=True, capture_output=True)
    package = (folder / "greeting.deb").read_bytes()
    listing = f"{control}Filename: greeting.deb\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    return static({"/Packages": listing.encode(), "/greeting.deb": package})
