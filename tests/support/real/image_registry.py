"""A real registry of container images on loopback."""

import asyncio
import contextlib
import gzip
import hashlib
import io
import json
import ssl

import aiohttp

from roost_vm.image.architecture import architecture_named
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually
from tests.support.real.small_roots import archive_of, installed

HOST = "images.example.com"
MEDIA = "application/vnd.oci.image"


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Registry:
    def __init__(self, session, url, tls):
        self._session, self._url = session, url
        self._options = {"ssl": tls, "server_hostname": HOST, "raise_for_status": True}

    async def answers(self):
        with contextlib.suppress(aiohttp.ClientError):
            async with self._session.get(f"{self._url}/v2/", **self._options):
                return True
        return False

    async def tags(self, name):
        async with self._session.get(f"{self._url}/v2/{name}/tags/list", **self._options) as answer:
            return (await answer.json())["tags"]

    async def push(self, name, *trees, **config):
        """Make the image HOST/`name`, with a layer for each tree. `config` is as in the image's: Cmd, Env, User."""
        layers = [archive_of(tree) for tree in trees]
        described = {
            "architecture": architecture_named().debian,
            "os": "linux",
            "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": ["sh"], **config},
            "rootfs": {"type": "layers", "diff_ids": list(map(_digest, layers))},
            "history": [{"created_by": "test"} for _ in layers],
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{MEDIA}.manifest.v1+json",
            "config": await self._blob(name, "config.v1+json", json.dumps(described).encode()),
            "layers": [await self._blob(name, "layer.v1.tar+gzip", gzip.compress(each, 1, mtime=0)) for each in layers],
        }
        url, headers = f"{self._url}/v2/{name}/manifests/latest", {"Content-Type": manifest["mediaType"]}
        async with self._session.put(url, data=json.dumps(manifest), headers=headers, **self._options):
            return f"{HOST}/{name}"

    async def _blob(self, name, kind, content):
        async with self._session.post(f"{self._url}/v2/{name}/blobs/uploads/", **self._options) as begun:
            url = f"{begun.headers['Location']}&digest={_digest(content)}"
        async with self._session.put(url, data=io.BytesIO(content), **self._options):
            return {"mediaType": f"{MEDIA}.{kind}", "digest": _digest(content), "size": len(content)}


@contextlib.asynccontextmanager
async def image_registry(folder, upstreams):
    """Serve it as HOST, one of `upstreams`."""
    program, port, certificate = installed("docker-registry"), free_port(), str(upstreams.certificate_file(HOST))
    settings = {
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(folder / "blobs")}},
        "http": {
            "addr": f"127.0.0.1:{port}",
            "secret": "test",
            "tls": {"certificate": certificate, "key": certificate},
        },
    }
    (folder / "registry.yml").write_text(json.dumps(settings))
    upstreams.name(HOST, port)
    process = await asyncio.create_subprocess_exec(program, "serve", folder / "registry.yml", env={})
    try:
        async with aiohttp.ClientSession() as session:
            tls = ssl.create_default_context(cafile=upstreams.ca_file)
            registry = Registry(session, f"https://127.0.0.1:{port}", tls)
            await eventually(registry.answers)
            yield registry
    finally:
        process.kill()
        await process.wait()
