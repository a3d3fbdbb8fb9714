"""`--domain` against pebble, Let's Encrypt's own test authority. Its DNS server leads every name to loopback."""

import contextlib
import json
import shutil
import ssl

import pytest
from yarl import URL

from roost_server.deploy import automatic, certificates
from roost_vm.errors import RoostError
from tests.support.clients.api import Api
from tests.support.clients.https import browser, presented, running, trusting, use_everything
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("pebble"), reason="pebble is not installed")]

NAME = "roost.test"


class Pebble:
    def __init__(self, settings, trust, running):
        self.settings, self.trust, self.stop = settings, trust, running.aclose


@pytest.fixture
async def pebble(upstreams, tmp_path):
    directory, management, dns, dns_management, plain = (free_port() for _ in range(5))
    own = str(upstreams.certificate_file("localhost"))
    config = {"listenAddress": f"127.0.0.1:{directory}", "managementListenAddress": f"127.0.0.1:{management}"}
    config |= {"certificate": own, "privateKey": own, "httpPort": plain, "tlsPort": free_port()}
    (tmp_path / "pebble.json").write_text(json.dumps({"pebble": config}))
    names = ["pebble-challtestsrv", f"-dns01=127.0.0.1:{dns}", f"-management=127.0.0.1:{dns_management}"]
    names += ["-defaultIPv4=127.0.0.1", "-defaultIPv6=", "-http01=", "-https01=", "-tlsalpn01="]
    authority = ["pebble", "-config", tmp_path / "pebble.json", "-dnsserver", f"127.0.0.1:{dns}"]
    steady = {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}
    async with contextlib.AsyncExitStack() as programs:
        log = tmp_path / "pebble.log"
        await programs.enter_async_context(running(*names, ports=[dns, dns_management], log=log))
        await programs.enter_async_context(running(*authority, ports=[directory, management], log=log, **steady))
        async with browser(trusting(upstreams.ca_file)) as session:
            root = await (await session.get(f"https://localhost:{management}/roots/0")).text()
        settings = {
            "domain": NAME,
            "listen": f"127.0.0.1:{free_port()}",
            "acme_directory": f"https://localhost:{directory}/dir",
            "acme_ca": str(upstreams.ca_file),
            "acme_listen": f"127.0.0.1:{plain}",
            "acme_email": "ada@roost.test",
        }
        yield Pebble(settings, ssl.create_default_context(cadata=root), programs)


@pytest.mark.parametrize("preview_domain", [None, "preview.roost.test"])
async def test_everything_works_and_a_restart_needs_no_authority(pebble, start_server, preview_domain):
    server = await start_server(**pebble.settings, preview_domain=preview_domain)
    url = f"https://{NAME}:{server.parts.site.port}"
    async with browser(pebble.trust) as session:
        preview = URL(await use_everything(server, await server.user(), session, url))
        async with session.get(f"http://{pebble.settings['acme_listen']}/any", allow_redirects=False) as plain:
            assert (plain.status, plain.headers["Location"]) == (308, f"{url}/")
    assert preview.host.endswith(preview_domain or NAME)
    before = [await presented(pebble.trust, each.host, each.port) for each in (URL(url), preview)]
    await pebble.stop()
    await server.restart()
    assert [await presented(pebble.trust, each.host, each.port) for each in (URL(url), preview)] == before
    assert {path.stat().st_mode & 0o077 for path in server.state_dir.glob("certificates/*/*")} == {0}


async def test_renewal_keeps_connections_and_outlasts_a_failure(pebble, start_server, monkeypatch, caplog):
    monkeypatch.setattr(automatic, "LOOK_SECONDS", 0.05)
    server = await start_server(**pebble.settings, preview_domain="preview.roost.test")
    async with browser(pebble.trust) as session:
        ada = Api(session, server.parts.site.url, (await server.user()).token)

        async def shown():
            preview = URL((await ada.post("/api/v1/previews", {"port": 3000}))["origin"])
            return [await presented(pebble.trust, name, preview.port) for name in (NAME, preview.host)]

        async def all_new():
            return not set(first) & set(await shown())

        first = await shown()
        async with ada.feed() as feed:
            monkeypatch.setattr(certificates, "RENEW_AFTER", 0)
            await eventually(all_new)
            await feed.send_json({"type": "ping"})
            assert await feed.receive_json() == {"type": "pong"}
        await pebble.stop()
        await server.restart()
        await eventually(lambda: "The one in use lasts until" in caplog.text)
        assert not set(first) & set(await shown())


async def test_one_user_cannot_use_up_the_domains_certificates(pebble, start_server, monkeypatch):
    monkeypatch.setattr(automatic, "MAX_ORDERS_PER_USER", 1)
    server = await start_server(**pebble.settings, preview_domain="preview.roost.test")
    async with browser(pebble.trust) as session:
        ada, bob = [Api(session, server.parts.site.url, (await server.user(name)).token) for name in ("ada", "bob")]
        for user in (ada, ada, bob):
            await user.post("/api/v1/previews", {"port": 3000})
        assert (await ada.refused("POST", "/api/v1/previews", {"port": 3001})).status == 429


async def test_a_first_order_that_fails_says_why(pebble, start_server):
    with pytest.raises(RoostError, match=r"could not confirm the name .*with port 80 open"):
        await start_server(**pebble.settings | {"acme_listen": f"127.0.0.1:{free_port()}"})
    await pebble.stop()
    with pytest.raises(RoostError, match="no ACME service answered"):
        await start_server(**pebble.settings)


async def test_restarts_do_not_repeat_an_order_that_keeps_failing(pebble, start_server, tmp_path):
    wrong = pebble.settings | {"acme_listen": f"127.0.0.1:{free_port()}", "state_dir": tmp_path / "state"}
    for _ in range(6):
        with pytest.raises(RoostError, match="could not confirm the name") as failure:
            await start_server(**wrong)
    assert (tmp_path / "pebble.log").read_text().count("Added order") == 2
    assert "roost orders again in 2 minutes" in str(failure.value)


async def test_all_users_share_a_limit_that_outlasts_a_restart(pebble, start_server, monkeypatch):
    monkeypatch.setattr(automatic, "MAX_ORDERS", 1)
    server = await start_server(**pebble.settings, preview_domain="preview.roost.test")
    async with browser(pebble.trust) as session:
        ada, bob = [Api(session, server.parts.site.url, (await server.user(name)).token) for name in ("ada", "bob")]
        await ada.post("/api/v1/previews", {"port": 3000})
        await server.restart()
        assert "for all users" in (await bob.refused("POST", "/api/v1/previews", {"port": 3000})).message


async def test_an_order_that_failed_does_not_count_against_its_user(pebble, start_server, monkeypatch):
    monkeypatch.setattr(automatic, "MAX_ORDERS_PER_USER", 1)
    server = await start_server(**pebble.settings, preview_domain="preview.roost.test")
    with pytest.raises(RoostError, match="the authority refused"):
        await server.parts.https.open_name("ada", "not_a_name.roost.test")
    await server.parts.https.open_name("ada", "a-name.roost.test")
