"""HTTPS with the operator's own certificate files."""

import os

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from roost_server.deploy import own_files
from roost_server.deploy.certificates import read_certificate
from roost_vm.errors import RoostError
from tests.support.clients.api import Api
from tests.support.clients.https import browser, presented, trusting, use_everything
from tests.support.common.server import free_port, run_cli
from tests.support.common.waiting import eventually

NAME = "roost.test"


def split(both):
    key, mark, chain = both.read_bytes().partition(b"-----BEGIN CERTIFICATE")
    return mark + chain, key


@pytest.fixture
def files(upstreams, tmp_path):
    paths = tmp_path / "chain.pem", tmp_path / "key.pem"
    for path, data in zip(paths, split(upstreams.certificate_file(NAME)), strict=True):
        path.write_bytes(data)
    return paths


@pytest.fixture
def server_settings(files, monkeypatch):
    monkeypatch.setattr(own_files, "CHECK_SECONDS", 0.02)
    return {"domain": NAME, "listen": f"127.0.0.1:{free_port()}", "tls_cert": str(files[0]), "tls_key": str(files[1])}


@pytest.mark.e2e
async def test_everything_works_over_it(server, ada, upstreams):
    async with browser(trusting(upstreams.ca_file)) as session:
        await use_everything(server, ada, session, f"https://{NAME}:{server.parts.site.port}")


async def test_new_files_are_used_once_they_fit_together(server, files, upstreams, caplog):
    async def serial():
        return (await presented(trusting(upstreams.ca_file), NAME, server.parts.site.port)).serial_number

    first, (chain, key) = await serial(), split(upstreams.certificate_file(NAME))
    files[0].write_bytes(chain)
    await eventually(lambda: "does not belong" in caplog.text)
    assert await serial() == first
    files[1].write_bytes(key)

    async def replaced():
        return await serial() == x509.load_pem_x509_certificate(chain).serial_number

    await eventually(replaced)


async def test_a_name_that_the_certificate_lacks_is_explained(start_server, server_settings, upstreams):
    with pytest.raises(RoostError, match=r"is for roost\.test, not for other\.test"):
        await start_server(**server_settings | {"domain": "other.test"})
    server = await start_server(**server_settings, preview_domain="preview.test")
    async with browser(trusting(upstreams.ca_file)) as session:
        ada = Api(session, server.parts.site.url, (await server.user()).token)
        assert "add *.preview.test" in (await ada.refused("POST", "/api/v1/previews", {"port": 3000})).message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r", " \n\n"])
def test_files_read_the_same_however_they_were_saved(files, encoding, newline):
    for path in files:
        path.write_bytes(path.read_text().strip().replace("\n", newline).encode(encoding))
    assert read_certificate(*files).names == (NAME,)


def test_der_a_single_file_and_a_chain_in_reverse_are_read(files, upstreams):
    chain, key = (path.read_bytes() for path in files)
    files[0].write_bytes(upstreams.ca_file.read_bytes() + chain + key)
    assert read_certificate(files[0]).names == (NAME,)
    files[0].write_bytes(x509.load_pem_x509_certificate(chain).public_bytes(Encoding.DER))
    plain = (Encoding.DER, PrivateFormat.PKCS8, serialization.NoEncryption())
    files[1].write_bytes(serialization.load_pem_private_key(key, None).private_bytes(*plain))
    assert read_certificate(*files).names == (NAME,)


def test_each_fault_in_the_files_is_named(files, tmp_path):
    def fault(*paths):
        with pytest.raises(RoostError) as raised:
            read_certificate(*paths)
        return str(raised.value)

    chain, key = files
    assert "No such file" in fault(chain, tmp_path / "missing")
    assert f"{key} holds no whole certificate" in fault(key, chain)
    assert "--tls-key" in fault(chain)
    locked = (Encoding.PEM, PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"secret"))
    key.write_bytes(serialization.load_pem_private_key(key.read_bytes(), None).private_bytes(*locked))
    assert "passphrase" in fault(chain, key)
    chain.write_bytes(chain.read_bytes()[:200])
    assert "no whole certificate" in fault(chain, key)


@pytest.mark.e2e
async def test_doctor_says_what_keeps_a_phone_out(files, tmp_path):
    async def doctor(*flags):
        environment = os.environ | {"ROOST_STATE_DIR": str(tmp_path / "state"), "ROOST_LISTEN": "127.0.0.1:0"}
        return (await run_cli("doctor", "--driver", "sandbox", *flags, env=environment)).stdout

    assert "A phone cannot reach this address. To let one, start with `roost up --tailscale`" in await doctor()
    said = await doctor("--domain", NAME, "--tls-cert", files[0], "--tls-key", files[1])
    assert f"a phone reaches https://{NAME} only through a proxy" in said
    assert f"{files[0]} expires on" in said
