"""The main story on the real Firecracker, with the command line in place of the browser."""

import json

from tests.support.model import call, say
from tests.support.vms import EMULATED_HOST, ON_FIRECRACKER, PATIENCE_SECONDS

pytestmark = ON_FIRECRACKER


async def test_a_message_boots_the_machine_and_its_files_and_conversation_outlive_a_cold_sleep(start_server, model):
    server = await start_server(
        driver="firecracker",
        inference_url=model.url,
        anthropic_api_key=model.key,
        vcpus=1 if EMULATED_HOST else 2,
        memory_mib=512,
        disk_gib=2,
        boot_seconds=PATIENCE_SECONDS,
    )
    owner = await server.user()

    async def roost(*arguments):
        result = await server.cli(*arguments, user=owner)
        assert result.returncode == 0, result.stderr
        return result.stdout

    async def state():
        [status] = await owner.get("/api/v1/machines")
        return status["driver"], status["state"]

    def report(request):
        return say(f"The machine says: {request.last_text}")

    assert await state() == ("firecracker", "off")
    model.script(call("bash", command="echo written in $HOSTNAME | tee note"), report)
    assert "The machine says: written in roost" in await roost("send", "Write a note")
    assert model.key in str(model.requests[0].headers)

    await roost("sleep", "--cold")
    assert await state() == ("firecracker", "off")
    model.script(call("bash", command="cat note"), report)
    assert "The machine says: written in roost" in await roost("send", "What did the note say?")
    assert "Write a note" in json.dumps(model.requests[-1].body["messages"])
    await (await server.parts.machines.of(owner.id)).sleep(cold=True)  # quicker than the snapshot that a stop takes
