"""Behind a company's proxy. It is a real tinyproxy, whose only way on is a stand-in for the outside, on loopback."""

import asyncio
import contextlib
import socket
from ipaddress import ip_address

import pytest
from aiohttp import web

from roost_server.egress.dialer import PUBLIC_NAME, Dialer, SystemResolver, connect_to_first
from roost_server.egress.names import parse_upstream
from roost_server.egress.outer_proxy import OuterProxy
from roost_vm.errors import ForbiddenError, RoostError, UnavailableError
from roost_vm.tasks import Tasks
from tests.support.clients.egress import Inside
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e

PUBLIC = "93.184.216.34"


class Company:
    """`asked` has what the proxy wanted of the outside, and `direct` the dials that would have gone around it."""

    def __init__(self, folder, running, monkeypatch):
        self.folder, self._running, self._monkeypatch = folder, running, monkeypatch
        self.names = {PUBLIC_NAME: PUBLIC, "site.test": PUBLIC, "other.test": PUBLIC, "inner.test": "10.0.0.5"}
        self.asked, self.direct, self.site_port = [], [], None

    async def start(self, *rules, login="ada:p-1"):
        tasks = await self._running.enter_async_context(Tasks())
        outside = await asyncio.start_server(lambda *ends: tasks.spawn(self._outside(*ends)), "127.0.0.1", 0)
        self._running.callback(outside.close)
        port, onward = free_port(), outside.sockets[0].getsockname()[1]
        lines = ["Listen 127.0.0.1", f"Port {port}", "BasicAuth ada p-1", f"Upstream http 127.0.0.1:{onward}", *rules]
        (self.folder / "conf").write_text("\n".join([*lines, "Timeout 600", "LogLevel Critical", ""]))
        process = await asyncio.create_subprocess_exec("tinyproxy", "-d", "-c", self.folder / "conf")
        self._running.push_async_callback(process.wait)
        self._running.callback(process.kill)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        await eventually(listens)
        self._monkeypatch.setenv("HTTPS_PROXY", f"http://{login}@127.0.0.1:{port}")

    async def _outside(self, reader, writer):
        async def copy(source, target):
            with contextlib.closing(target), contextlib.suppress(ConnectionError):
                while data := await source.read(65536):
                    target.write(data)

        with contextlib.closing(writer):
            self.asked.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + (b"" if self.site_port else b"greeting"))
            if self.site_port:
                from_site, to_site = await asyncio.open_connection("127.0.0.1", self.site_port)
                await asyncio.gather(copy(reader, to_site), copy(from_site, writer))

    async def resolve(self, user_id, host):
        return [ip_address(self.names[host])] if host in self.names else []

    async def connect(self, addresses, port):
        if all(address.is_loopback for address in addresses):
            return await connect_to_first(addresses, port)
        self.direct.append(f"{addresses[0]}:{port}")
        raise ConnectionRefusedError

    async def dial(self, host, port=443, *upstreams):
        named, proxy = [parse_upstream(each) for each in upstreams], OuterProxy.of_environment()
        with await Dialer(self.resolve, self.connect, upstreams=named, proxy=proxy).dial("ada", host, port) as tunnel:
            return await asyncio.get_running_loop().sock_recv(tunnel, 100)


@pytest.fixture
async def company(tmp_path_factory, monkeypatch):
    async with contextlib.AsyncExitStack() as running:
        company = Company(tmp_path_factory.mktemp("proxy"), running, monkeypatch)
        monkeypatch.setattr(SystemResolver, "__call__", company.resolve)
        monkeypatch.setattr(Dialer.__init__, "__defaults__", (company.connect,))
        monkeypatch.setitem(Dialer.__init__.__kwdefaults__, "is_local", lambda address: False)
        yield company


async def test_machines_and_tools_get_out_under_the_policy_and_the_guard(company, upstreams, start_server):
    async def hello(request):
        return web.Response(text=f"hello {request.headers.get('X-Key')}")

    company.site_port = await upstreams.serve(hello, "site.test")
    await company.start()
    settings = {"upstream_ca": str(upstreams.ca_file), "named_upstreams_only": False, "egress_deny": "other.test"}
    server = await start_server(**settings)
    inside = Inside(server, ada := await server.user("ada"))
    assert await inside.curl("https://site.test") == (200, "hello None")
    async with server.parts.egress.egress.session(ada.id) as session, session.get("https://site.test") as response:
        assert await response.text() == "hello None"
    await ada.put("/api/v1/secrets/key", {"value": "real", "hosts": ["site.test"], "header": "x-key"})
    assert await inside.curl("https://site.test") == (200, "hello real")
    assert [(await inside.curl(f"https://{name}.test"))[0] for name in ("other", "inner")] == [403, 403]
    assert (company.asked, company.direct) == ([f"{PUBLIC}:443"] * 3, [])
    assert await inside.sh("env | grep -ci _proxy= || true") == "0\n"


async def test_a_machines_other_ports_go_through_it_too_and_never_to_a_private_address(company, start_server):
    await company.start("ConnectPort 22")
    server = await start_server(named_upstreams_only=False)
    inside = Inside(server, ada := await server.user("ada"))
    await ada.put("/api/v1/egress/policy", {"allow": ["*:22"]})
    assert await inside.sh("cat < /dev/tcp/site.test/22") == "greeting"
    assert "its address is private" in (await inside.curl("http://inner.test:22/"))[1]
    assert "on port 80: the network's proxy said 403" in (await inside.curl("http://site.test/"))[1]
    assert (company.asked, company.direct) == ([f"{PUBLIC}:22"], [])


async def test_a_name_that_hides_its_address_from_this_host_is_not_left_to_the_proxy(company):
    await company.start()
    with pytest.raises(UnavailableError, match="does not resolve"):
        await company.dial("unknown.test")
    assert company.asked == []


async def test_where_only_the_proxy_resolves_it_gets_the_names_that_may_be_public(company):
    await company.start()
    company.names = {"inner.test": "10.0.0.5"}
    assert await company.dial("site.test", 993) == b"greeting"
    for host in ("inner.test", "10.0.0.5", "wiki", "wiki.corp", "a.localhost"):
        with pytest.raises((ForbiddenError, UnavailableError), match=r"is private|does not resolve"):
            await company.dial(host)
    assert (company.asked, company.direct) == (["site.test:993"], [])


async def test_a_proxy_that_goes_by_a_list_of_names_gets_the_name(company):
    (company.folder / "list").write_text("^site\\.test$\n")
    await company.start(f'Filter "{company.folder}/list"', "FilterDefaultDeny Yes")
    assert await company.dial("site.test") == b"greeting"
    with pytest.raises(UnavailableError, match=r"other\.test on port 443: the network's proxy said 403"):
        await company.dial("other.test")
    assert (company.asked, company.direct) == (["site.test:443"], [])


async def test_no_proxy_and_private_upstreams_go_around_it_and_are_still_guarded(company, monkeypatch):
    await company.start()
    monkeypatch.setenv("NO_PROXY", "localhost, .other.test,inner.test")
    for arguments in (("other.test",), ("git.corp", 443, "git.corp=10.0.0.9")):
        with pytest.raises(UnavailableError):
            await company.dial(*arguments)
    with pytest.raises(ForbiddenError, match="private"):
        await company.dial("inner.test")
    assert await company.dial("site.test", 443, "site.test") == b"greeting"
    assert (company.asked, company.direct) == (["site.test:443"], [f"{PUBLIC}:443", "10.0.0.9:443"])


async def test_a_wrong_login_or_address_is_explained_without_the_password(company, monkeypatch):
    await company.start(login="ada:wrong")
    with pytest.raises(UnavailableError, match="wants a login"):
        await company.dial("site.test")
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{free_port()}")
    with pytest.raises(UnavailableError, match="HTTPS_PROXY does not answer"):
        await company.dial("site.test")
    for text in ("socks5://ada:hidden@127.0.0.1:1", "http://ada:hidden@127.0.0.1:port"):
        monkeypatch.setenv("HTTPS_PROXY", text)
        with pytest.raises(RoostError, match="must be like") as caught:
            OuterProxy.of_environment()
        assert "hidden" not in str(caught.value)
