"""`roost up` under a scheduler, whose logs others may read."""

import pytest


@pytest.mark.e2e
async def test_nomads_logs_get_no_pairing_link(start_server_process, monkeypatch):
    monkeypatch.setenv("NOMAD_ALLOC_ID", "5456bd7a")
    server = await start_server_process()
    assert "#pair=" not in server.output
    assert "`roost pair`" in server.output
