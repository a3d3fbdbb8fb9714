"""`--tailscale`, against a stand-in for the program. No real tailnet is involved."""

import pytest
from yarl import URL

from roost_server.deploy import tailscale
from roost_server.deploy.tailscale import tailnet_url
from roost_vm.errors import RoostError
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually
from tests.support.stand_ins.tailnet import NAME, RUNNING


@pytest.mark.e2e
async def test_the_gateway_and_previews_are_served_for_as_long_as_the_server_runs(tailnet, start_server_process):
    port = free_port()
    server = await start_server_process(tailscale=True, preview_ports=f"{port}-{port}")
    await eventually(lambda: f"https://{NAME}/#pair=" in server.output)
    owner = await server.user()
    headers = {"Host": NAME, "Origin": f"https://{NAME}"}
    preview = URL((await owner.post("/api/v1/previews", {"port": 3000}, headers=headers))["origin"])
    assert (preview.scheme, preview.host) == ("https", NAME)
    everything = {443: server.url, preview.port: f"http://127.0.0.1:{preview.port}"}
    assert tailnet.served == everything
    await server.stop()
    assert tailnet.served == {}
    assert "cannot" not in server.output
    await server.start()
    await eventually(lambda: tailnet.served == everything)


async def test_a_leftover_is_taken_over_and_another_programs_site_is_not(tailnet, start_server):
    server = await start_server(tailscale=True, public_url=f"https://{NAME}")
    await server.stop()
    tailnet.set(web={f"{NAME}:443": {"Handlers": {"/": {"Proxy": "http://127.0.0.1:9"}}}})
    with pytest.raises(RoostError, match="already serves something else on port 443"):
        await server.start()
    assert tailnet.served == {443: "http://127.0.0.1:9"}
    tailnet.set(denied=True)
    with pytest.raises(RoostError, match="tailscale set --operator"):
        await server.start()
    tailnet.set(web={f"{NAME}:443": {"Handlers": {"/": {"Proxy": server.url}}}})
    await server.restart()
    await server.stop()
    assert tailnet.served == {}


async def test_an_old_name_is_no_conflict_and_a_new_one_is_logged(tailnet, start_server, monkeypatch, caplog):
    monkeypatch.setattr(tailscale, "LOOK_SECONDS", 0.1)
    tailnet.set(web={"old.tailnet.test:443": {"Handlers": {"/": {"Proxy": "http://127.0.0.1:9"}}}})
    server = await start_server(tailscale=True, public_url=f"https://{NAME}")
    assert tailnet.served == {443: server.url}
    tailnet.set(RUNNING | {"CertDomains": ["new.tailnet.test"]})
    await eventually(lambda: "is now new.tailnet.test" in caplog.text)


async def test_the_certificate_is_fetched_before_the_first_visit(tailnet, start_server, caplog):
    server = await start_server(tailscale=True, public_url=f"https://{NAME}")
    assert tailnet.certified == NAME
    await server.stop()
    tailnet.set(no_certificate="too many certificates already issued")
    await server.start()
    assert "too many certificates" in caplog.text


@pytest.mark.parametrize(
    ("status", "fix"),
    [({"BackendState": "NeedsLogin"}, "tailscale up"), (RUNNING | {"CertDomains": None}, "MagicDNS"), ([], "Upgrade")],
)
def test_each_missing_step_is_named(tailnet, status, fix):
    tailnet.set(status)
    with pytest.raises(RoostError, match=fix):
        tailnet_url()


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RoostError, match="not installed"):
        tailnet_url()
