"""The moments that concern several packages go on when one package fails."""

import pytest

from roost_vm.errors import RoostError, UnauthorizedError, UnavailableError


async def test_a_step_of_suspension_that_fails_skips_no_other(server, ada, monkeypatch):
    async def fail(user_id):
        raise UnavailableError("The machine's node is out of reach.")

    monkeypatch.setattr(server.parts.agent.dispatcher, "halt_suspended", fail)
    ticket = server.parts.tickets.issue(ada.id, "a download")
    with pytest.raises(UnavailableError):
        await server.parts.suspend_user(ada.id)
    with pytest.raises(UnauthorizedError):
        server.parts.tickets.redeem(ticket, str)


async def test_a_part_that_fails_stops_neither_waking_nor_sleeping(server, ada, monkeypatch):
    async def broken(*_):
        raise RoostError("The user deleted something that this needs.")

    for step in ("catch_up", "keep_saved", "before_sleep"):
        monkeypatch.setattr(server.parts.memory.saving, step, broken)
    assert (await ada.post("/api/v1/machine/wake"))["state"] == "awake"
    assert (await ada.post("/api/v1/machine/sleep", {}))["state"] == "asleep"
