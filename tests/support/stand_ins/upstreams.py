"""Local HTTPS servers that stand in for outside hosts.

    port = await upstreams.serve(handler_or_app, "github.com", "api.github.com")
    server = await start_server(**upstreams.settings)

Machines and the host's own code then reach those names, on port 443, at this loopback server.
"""

import contextlib
import datetime
import itertools
import ssl

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def _certificate(subject, key, issuer_key):
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={subject}"))
        .issuer_name(x509.Name.from_rfc4514_string("CN=Test upstreams"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=7))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False)
    )


class Upstreams:
    def __init__(self, folder):
        self.folder = folder
        self.ca_file = folder / "ca.pem"
        self._named = []
        self._numbers = itertools.count()
        self._running = contextlib.AsyncExitStack()
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        authority = (
            _certificate("Test upstreams", self._key, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(usage, critical=True)
        )
        self.ca_file.write_bytes(authority.sign(self._key, hashes.SHA256()).public_bytes(PEM))

    @property
    def settings(self):
        """For `start_server`."""
        return {"upstreams": ",".join(self._named), "upstream_ca": str(self.ca_file)}

    def name(self, host, port):
        """Send `host` (port 443, or `host:993`) to a loopback port on which the test listens itself."""
        self._named.append(f"{host}=127.0.0.1:{port}")

    def certificate_file(self, *hosts):
        """A new PEM file with a key and a certificate for `hosts` that the server will trust."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.DNSName(host) for host in hosts])
        certificate = _certificate("upstream", key, self._key).add_extension(names, critical=False)
        path = self.folder / f"{hosts[0]}-{next(self._numbers)}.pem"  # Another program may be reading an earlier one.
        path.write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
            + certificate.sign(self._key, hashes.SHA256()).public_bytes(PEM)
        )
        return path

    def tls(self, *hosts):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate_file(*hosts))
        return context

    async def serve(self, app, *hosts, tls=None, port=0):
        """Serve an aiohttp application, or one handler for every path, as `hosts`. Returns its port."""
        if not isinstance(app, web.Application):
            handler, app = app, web.Application(client_max_size=2**28)
            app.router.add_route("*", "/{path:.*}", handler)
        runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True, access_log=None)
        await runner.setup()
        self._running.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls or self.tls(*hosts)).start()
        port = runner.addresses[0][1]
        for host in hosts:
            self.name(host, port)
        return port

    async def close(self):
        await self._running.aclose()


@pytest.fixture
async def upstreams(tmp_path_factory):
    servers = Upstreams(tmp_path_factory.mktemp("upstreams"))
    yield servers
    await servers.close()
