"""A viewer that comes back to a terminal which has ended, or was closed or renamed, gets no new shell unasked."""

import pytest

pytestmark = pytest.mark.e2e

TERMINALS = "/api/v1/terminals"


async def names(user):
    return [each["name"] for each in await user.get(TERMINALS)]


async def test_a_closed_terminal_says_so_and_starts_again_only_when_asked(ada, attach):
    viewer = await attach(ada, terminal="build", reopen=False)
    await ada.delete(f"{TERMINALS}/build")
    await viewer.gets("exit", closed=True)

    await viewer.connect()
    await viewer.gets("exit", closed=True)
    assert await names(ada) == []

    await attach(ada, terminal="build")
    assert await names(ada) == ["build"]


async def test_a_former_name_leads_to_the_renamed_terminal_until_that_is_closed(ada, attach):
    await ada.post(TERMINALS, {"name": "first"})
    await ada.patch(f"{TERMINALS}/first", {"name": "second"})
    await ada.patch(f"{TERMINALS}/second", {"name": "third"})
    await (await attach(ada, terminal="first", reopen=False)).gets("attached", terminal="third")

    await ada.delete(f"{TERMINALS}/third")
    await (await attach(ada, terminal="first", reopen=False, wait=False)).gets("exit", closed=True)
    assert await names(ada) == []


async def test_an_ended_shell_keeps_its_last_screen_also_in_a_sleep(server, ada, attach):
    first = await attach(ada)
    await first.type("echo last-$((1+1)); exit 129\r")
    await first.gets("exit")

    later = await attach(ada, reopen=False)
    await later.shows("last-2")
    await later.gets("exit", status=129, closed=False)

    await (await server.parts.machines.of(ada.id)).sleep()
    await (await attach(ada, reopen=False, wake=False, wait=False)).shows("last-2")


async def test_closing_the_terminal_of_a_sleeping_machine_does_not_make_its_viewer_start_another(server, ada, attach):
    viewer = await attach(ada)
    await (await server.parts.machines.of(ada.id)).sleep()
    await viewer.gets("machine", state="asleep")
    await ada.delete(f"{TERMINALS}/main")
    await viewer.gets("exit", closed=True)
    assert await names(ada) == []
