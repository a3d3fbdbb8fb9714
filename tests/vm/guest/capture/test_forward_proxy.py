"""A guest that is an ordinary process reaches the egress proxy through `HTTPS_PROXY`."""

import asyncio
import json

from roost_server.machines.commands import run
from roost_vm.guest import capture
from roost_vm.guest.assembly import build_guest
from roost_vm.guest.children import Children
from roost_vm.guest.space import PlainSpace
from roost_vm.link import Link
from roost_vm.link.messages.core import Exec
from tests.support.egress import MESSAGE, MESSAGES_URL
from tests.support.links import pipe_pair
from tests.support.model import say

# With no proxy set curl would dial the real name, so the script stops first.
SCRIPT = f"""
    curl() {{ command curl -sS --proxy "${{HTTPS_PROXY:?}}" "$@"; }}
    curl -H "x-api-key: $ANTHROPIC_API_KEY" -d '{json.dumps(MESSAGE)}' {MESSAGES_URL}
    curl -i http://example.test/"""


async def test_the_model_is_reached_and_plain_http_is_explained(start_server, model, tmp_path):
    server = await start_server(inference_url=model.url, anthropic_api_key=model.key)
    machine = await server.parts.machines.of((await server.user()).id)
    guest = await build_guest(PlainSpace(Children(), str(tmp_path), {}), tmp_path / "run", capture=False)
    await capture.install_as_proxy(guest)
    host_end, guest_end = await pipe_pair()
    guest.tasks.spawn(guest.serve(guest_end))
    link = await Link.dial(host_end, server.core.host_services.for_peer(machine))
    try:
        [prepare] = [hook for hook in server.parts.machines.preparers if "egress" in hook.__module__]
        await prepare(machine, link, True)
        model.script(say("hello"))
        result = await run(link, Exec(["/bin/sh", "-c", SCRIPT]))
    finally:
        link.close()
        await asyncio.gather(link.closed(), guest.close())
    assert b"hello" in result.stdout, result.stderr
    assert b"403 roost passes only HTTPS" in result.stdout
    assert guest.space.environment["SSL_CERT_FILE"].startswith(str(tmp_path))
