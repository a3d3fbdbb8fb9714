"""The model's SDK is loaded on a sign that it will be needed, and not otherwise."""

import pytest

from roost_server.agent import readiness
from roost_server.machines.commands.running import run
from roost_vm.link.messages.core import Exec
from tests.support.clients.chat import Chat, model_settings
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e


@pytest.fixture
def server_settings(model, monkeypatch):
    monkeypatch.setattr(readiness, "SETTLE_SECONDS", 0)
    return model_settings(model)


async def is_loaded(machine):
    """Only the SDK brings pydantic."""
    search = Exec(["sh", "-c", "grep -qs pydantic_core /proc/[0-9]*/maps"])
    return machine.link and (await run(machine.link, search)).status == 0


async def test_writing_a_message_wakes_the_machine_and_loads_it(server):
    user = await server.user()
    machine = await server.parts.machines.of(user.id)
    await user.post("/api/v1/agent/prepare")
    await eventually(lambda: is_loaded(machine))


async def test_a_boot_loads_it_only_for_someone_who_has_used_the_agent(server):
    user = await server.user()
    machine = await server.parts.machines.of(user.id)
    await server.parts.agent.readiness.after_boot(machine, await machine.wake("a terminal"))
    assert not await is_loaded(machine)
    await machine.sleep(cold=True)
    await Chat.start(user)
    await machine.wake("a terminal")
    await eventually(lambda: is_loaded(machine))
