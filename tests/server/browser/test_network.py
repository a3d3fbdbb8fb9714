"""The browser reaches only what the egress policy allows. Each address here is a listener of the test's own."""

import socket

import pytest
from aiohttp import web

from roost_server.browser.leases.tabs import web_address
from roost_vm.errors import RoostError
from tests.support.stand_ins.shop import HOST, LOOK_ALIKE

pytestmark = pytest.mark.timeout(600)

PROBES = """<body><script>
const peer = new RTCPeerConnection({{ iceServers: [{{ urls: "stun:127.0.0.1:{udp}" }}] }});
peer.createDataChannel("");
Promise.allSettled([
    peer.setLocalDescription(),
    fetch("http://127.0.0.1:{tcp}/"),
    new Promise(done => new WebSocket("ws://127.0.0.1:{tcp}/").onclose = done),
    (async () => new WebTransport("https://127.0.0.1:{udp}/").ready)(),
]).then(() => document.body.append("all tried"));
</script>"""


@pytest.fixture
async def server_settings(shop, upstreams):
    await upstreams.serve(shop.handle, "forged.test", tls=upstreams.tls("another.test"))
    return upstreams.settings | {"egress_deny": [LOOK_ALIKE]}


@pytest.mark.browser
async def test_nothing_goes_around_the_policy(server, driver, shop, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        ports = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
        shop.pages["/probes"] = PROBES.format(**ports)
        shop.pages["/away"] = lambda: web.Response(status=302, headers={"Location": f"https://{LOOK_ALIKE}/"})
        await driver.call("browser", "acquire")
        await driver.open("/login")
        await driver.open("/probes")
        await driver.call("browser", "wait", "--text", "all tried", "--seconds", 100)
        local = await driver.refused("browser", "navigate", "--url", f"http://127.0.0.1:{ports['tcp']}/")
        assert "roost refused 127.0.0.1" in local.message
        for listener, take in ((tcp, tcp.accept), (udp, lambda: udp.recv(1))):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                take()

    redirected = await driver.refused("browser", "navigate", "--url", f"{HOST}/away")
    assert f"roost refused {LOOK_ALIKE}" in redirected.message
    assert "could not verify" in (await driver.refused("browser", "navigate", "--url", "forged.test")).message

    (tmp_path / "own.txt").write_text("on the host")
    (lease,) = server.parts.browser.leases.of(driver.user.id)
    for url in ((tmp_path / "own.txt").as_uri(), "chrome://version"):
        assert "only http and https" in (await driver.refused("browser", "navigate", "--url", url)).message
        with pytest.raises(Exception, match="ERR_BLOCKED_BY_ADMINISTRATOR"):
            await (await lease.tabs.open()).goto(url)

    await server.restart()  # Which writes out the egress log.
    entries = await driver.user.get("/api/v1/egress/log")
    assert {entry["host"] for entry in entries} == {HOST, LOOK_ALIKE, "forged.test", "127.0.0.1"}
    assert sum(entry["received_bytes"] for entry in entries if entry["host"] == HOST) > len(PROBES)


@pytest.mark.parametrize(
    "text", ["javascript:alert(1)", " FILE:///x", "view-source:https://a.test", "data:,x", "", "https://", "a.test:x"]
)
def test_only_web_addresses_open(text):
    with pytest.raises(RoostError):
        web_address(text)


def test_an_address_may_lack_its_scheme():
    assert web_address("shop.test:8443/a?b=c:d") == "https://shop.test:8443/a?b=c:d"
