"""Real Caddy and nginx, with the shipped configurations moved to loopback ports."""

import json
import re
import subprocess

import pytest
from yarl import URL

from roost_server.accounts.audit import AuditLog
from roost_vm.image.programs import which
from tests.support.clients.api import Api
from tests.support.clients.https import browser, presented, running, trusting, use_everything
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

NAME, PREVIEWS = "roost.example.com", "preview.example.com"
PHONE = "127.0.0.5"
NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
http {{ {temporary} include {folder}/roost.conf; }}
"""
CADDY_OPTIONS = """{{
    admin off
    local_certs
    skip_install_trust
    ocsp_stapling off
    default_bind 127.0.0.1
    auto_https disable_redirects
    http_port {plain}
    https_port {secure}
"""


def program(name):
    return which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture
def server_settings():
    return {"public_url": f"https://{NAME}:{free_port()}", "preview_domain": PREVIEWS, "trusted_proxies": ["127.0.0.1"]}


@pytest.fixture
def shipped(pytestconfig, server):
    def read(name):
        return (
            (pytestconfig.rootpath / "deploy" / name).read_text().replace("127.0.0.1:7700", server.settings["listen"])
        )

    return read


async def use_through_proxy(server, ada, trust):
    async with browser(trust, PHONE) as session:
        await use_everything(server, ada, session, server.parts.site.url)
        code = await server.parts.accounts.new_code(ada.id)
        pairing = {"code": code, "device_name": "phone"}
        await Api(session, server.parts.site.url).post(
            "/api/v1/pair", pairing, headers={"X-Forwarded-For": "192.0.2.9"}
        )
    assert (await AuditLog(server.parts.db).entries())[0].address == PHONE


@pytest.mark.slow
async def test_nginx(server, ada, shipped, upstreams, tmp_path):
    port = server.parts.site.public_url.port
    text = re.sub(r" *listen \[::\].*\n", "", shipped("nginx/roost.conf"))
    text = text.replace("listen 443", f"listen 127.0.0.1:{port}").replace(
        "listen 80", f"listen 127.0.0.1:{free_port()}"
    )
    text = re.sub(r"/etc/letsencrypt/[^;]+", str(upstreams.certificate_file(NAME, f"*.{PREVIEWS}")), text)
    (tmp_path / "roost.conf").write_text(text)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {tmp_path}/{kind};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(NGINX.format(folder=tmp_path, temporary=f"access_log off; {temporary}"))
    async with running(program("nginx"), "-c", tmp_path / "nginx.conf", ports=[port], log=tmp_path / "log"):
        await use_through_proxy(server, ada, trusting(upstreams.ca_file))


@pytest.mark.slow
async def test_caddy(server, ada, shipped, tmp_path):
    port, file = server.parts.site.public_url.port, tmp_path / "Caddyfile"
    options = CADDY_OPTIONS.format(plain=free_port(), secure=port)
    file.write_text(shipped("caddy/Caddyfile").replace("\n{\n", options.replace("{", "\n{", 1), 1))
    adapted = json.loads(subprocess.run([program("caddy"), "adapt", "--config", file], capture_output=True).stdout)
    assert all(each["issuers"] == [{"module": "internal"}] for each in adapted["apps"]["tls"]["automation"]["policies"])
    folders = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    async with running("caddy", "run", "--config", file, ports=[port], log=tmp_path / "log", **folders):
        trust = trusting(tmp_path / "caddy/pki/authorities/local/root.crt")

        async def has_certificate(name=NAME):
            try:
                return await presented(trust, name, port)
            except OSError:
                return None

        await eventually(has_certificate)
        await use_through_proxy(server, ada, trust)
        assert not await has_certificate(f"3000-{'0' * 24}.{PREVIEWS}")


async def test_a_proxy_is_told_only_of_names_that_were_given_out(server, ada):
    name = URL((await ada.post("/api/v1/previews", {"port": 3000}))["origin"]).host
    await server.anonymous.get("/api/v1/previews/name", params={"domain": name})
    for other in (name.replace("3000-", "3001-"), name.replace(PREVIEWS, "other.test"), f"é.{PREVIEWS}", ""):
        assert (await server.anonymous.refused("GET", "/api/v1/previews/name", params={"domain": other})).status == 404


async def test_forwarded_headers_count_only_from_a_configured_proxy(start_server):
    server = await start_server(trusted_proxies=[PHONE], preview_domain=PREVIEWS)
    ada, claims = await server.user(), {"X-Forwarded-For": "192.0.2.9", "X-Forwarded-Proto": "https"}
    for source, address, scheme in ((PHONE, "192.0.2.9", "https"), ("127.0.0.6", "127.0.0.6", "http")):
        async with browser(True, source) as session:
            caller = Api(session, f"http://localhost:{server.parts.site.port}", ada.token)
            pairing = {"code": await server.parts.accounts.new_code(ada.id), "device_name": "phone"}
            await caller.post("/api/v1/pair", pairing, headers=claims)
            assert (await AuditLog(server.parts.db).entries())[0].address == address
            assert (
                URL((await caller.post("/api/v1/previews", {"port": 3000}, headers=claims))["origin"]).scheme == scheme
            )
