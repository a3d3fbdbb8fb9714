"""Named terminals through the API, and what the rest of the server hears of them."""

import pytest

from roost_server.machines.commands.running import run
from roost_server.machines.states import State
from roost_vm.link.messages.core import Exec
from roost_vm.link.messages.terminals import MAX_TERMINALS
from tests.support.clients.api import next_message
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e

TERMINALS = "/api/v1/terminals"


async def test_terminals_are_created_renamed_and_closed(ada, attach):
    assert [(await ada.post(TERMINALS))["name"] for _ in range(2)] == ["1", "2"]
    viewer = await attach(ada, terminal="1")

    await ada.patch(f"{TERMINALS}/1", {"name": "build"})
    await viewer.gets("renamed", terminal="build")
    await viewer.connect()
    assert (await viewer.gets("attached"))["terminal"] == "build"
    assert [each["name"] for each in await ada.get(TERMINALS)] == ["build", "2"]
    assert (await ada.refused("PATCH", f"{TERMINALS}/2", {"name": "build"})).status == 409
    assert (await ada.refused("POST", TERMINALS, {"name": "build"})).status == 409

    await viewer.run("true")
    await ada.delete(f"{TERMINALS}/build")
    await viewer.gets("exit")
    assert [each["name"] for each in await ada.get(TERMINALS)] == ["2"]


async def test_a_wrong_name_is_explained_and_boots_nothing(server, ada):
    assert "cannot name a terminal" in (await ada.refused("POST", TERMINALS, {"name": "a b"})).message
    assert "The machine has none" in (await ada.refused("DELETE", f"{TERMINALS}/main")).message
    assert (await ada.refused("POST", f"{TERMINALS}/main/shares")).status == 404
    assert (await server.parts.machines.of(ada.id)).state is State.OFF


async def test_the_limit_on_terminals_is_named_and_an_ended_one_makes_room(ada, attach):
    for _ in range(MAX_TERMINALS):
        await ada.post(TERMINALS)
    assert f"limit of {MAX_TERMINALS} terminals" in (await ada.refused("POST", TERMINALS)).message

    viewer = await attach(ada, terminal="7")
    await viewer.type("exit\r")
    await viewer.gets("exit")

    assert (await ada.post(TERMINALS, {"name": "late"}))["name"] == "late"


async def test_titles_reach_viewers_and_the_feed(ada, attach):
    viewer = await attach(ada)
    async with ada.feed() as feed:
        await viewer.type("printf '\\e]2;building é\\a'; read\r")
        await next_message(feed, "terminals.changed", lambda event: event["terminals"][0]["title"] == "building é")
    await viewer.gets("title", title="building é")


async def test_bells_and_notification_sequences_become_notices(server, ada, attach):
    notices = []

    async def keep(user_id, notice):
        notices.append((user_id, notice.title, notice.body, notice.place))

    server.parts.notifier.senders.append(keep)
    viewer = await attach(ada)
    await viewer.run(r"printf '\e]777;notify;Tests;all 12 passed\a\e]9;too soon after\a'")
    await viewer.type("while sleep 0.1; do printf '\\a'; done\r")

    await viewer.gets("bell")
    await eventually(lambda: len(notices) >= 2)
    place = f"/terminal/main?machine={(await server.parts.machines.of(ada.id)).id}"
    assert notices[:2] == [
        (ada.id, "Terminal main: Tests", "all 12 passed", place),
        (ada.id, "Terminal main", "The bell rang.", place),
    ]


PROGRAM = """
import asyncio
from roost_vm.link.local import call_host
from roost_vm.link.messages.terminals import *

async def main():
    await call_host(CreateTerminal("made"), TerminalInfo)
    await call_host(TypeText("made", "echo $((6*7))", enter=True), TerminalInfo)
    while "42" not in (await call_host(ReadScreen("made"), ScreenText)).text.split():
        await asyncio.sleep(0.02)
    print("terminals:", *(each.name for each in (await call_host(ListTerminals(), TerminalList)).terminals))

asyncio.run(main())
"""


async def test_a_program_in_the_machine_can_type_and_read(server, ada):
    link = await (await server.parts.machines.of(ada.id)).wake("test")
    # `Exec` runs roost's own Python only on a module, and timeit is one that runs its argument.
    result = await run(link, Exec(["-n", "1", "-r", "1", f"exec({PROGRAM!r}, {{}})"], module="timeit"))
    assert result.stdout.startswith(b"terminals: made\n"), result.stderr
