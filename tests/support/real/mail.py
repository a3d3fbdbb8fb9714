"""A mail provider on loopback: Dovecot for IMAP, and aiosmtpd for sending.

server = await start_server(**upstreams.settings)   # after the `mail_host` fixture has named its ports
await mail_host.connect(ada)
mail_host.deliver("shop@shop.test", "Your code", "It is 123456.")
"""

import asyncio
import contextlib
import email
import email.policy
import grp
import itertools
import os
import pwd
import shutil
import socket
import tempfile
import time
from email.message import EmailMessage
from pathlib import Path

import pytest

from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

HOST = "mail.test"
ADDRESS = "ada@mail.test"
PASSWORD = "wörd-of-the-mailbox-7"

COMMON = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
auth_failure_delay = 0
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
mail_uid = {user}
mail_gid = {group}
first_valid_uid = 1
mail_home = {folder}/home
mail_fsync = never
ssl = yes
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {plain_port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
namespace inbox {{
  inbox = yes
  mailbox Sent {{
    auto = create
    special_use = \\Sent
  }}
  mailbox Bin {{
    auto = create
    special_use = \\Trash
  }}
  mailbox "Reçus & co" {{
    auto = create
  }}
}}
"""
DOVECOT_2_3 = """
ssl_cert = <{certificate}
ssl_key = <{certificate}
mail_location = maildir:{folder}/home/mail
passdb {{
  driver = passwd-file
  args = {folder}/passwords
}}
userdb {{
  driver = static
}}
"""
DOVECOT_2_4 = """dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
ssl_server_cert_file = {certificate}
ssl_server_key_file = {certificate}
mail_driver = maildir
mail_path = {folder}/home/mail
passdb passwd-file {{
  passwd_file_path = {folder}/passwords
}}
userdb static {{
}}
"""


class MailHost:
    """`sent` holds what was handed over for sending, as (recipients, message)."""

    def __init__(self, folder):
        self.folder, self.sent = folder, []
        self.owner = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        self.login_refusal = None
        self._numbers = itertools.count()

    def account(self, **changes):
        servers = {"imap": {"host": HOST, "port": 993}, "smtp": {"host": HOST, "port": 587}}
        return {"address": ADDRESS, "name": "Ada", "password": PASSWORD, **servers, **changes}

    async def connect(self, user, **changes):
        return await user.put("/api/v1/tools/mail", self.account(**changes))

    def deliver(self, sender, subject, text, subtype="plain"):
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = sender, ADDRESS, subject
        message["Message-ID"] = f"<{next(self._numbers)}@sender.test>"
        message.set_content(text, subtype=subtype)
        self.deliver_bytes(message.as_bytes())

    def deliver_bytes(self, raw):
        name = f"{int(time.time())}.M{next(self._numbers):06}P1.test"
        draft = self.folder / "home/mail/tmp" / name
        draft.write_bytes(raw)
        os.chown(draft, self.owner.pw_uid, self.owner.pw_gid)
        draft.rename(self.folder / "home/mail/new" / name)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        assert session.authenticated
        self.sent.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"

    @contextlib.asynccontextmanager
    async def imap(self, upstreams, program):
        folder, ports = self.folder, {"plain_port": free_port(), "tls_port": free_port()}
        folder.chmod(0o755)
        for path in ("home", "home/mail", "home/mail/new", "home/mail/cur", "home/mail/tmp"):
            (folder / path).mkdir()
            os.chown(folder / path, self.owner.pw_uid, self.owner.pw_gid)
        (folder / "passwords").write_text(f"{ADDRESS}:{{PLAIN}}{PASSWORD}\n")
        (folder / "passwords").chmod(0o644)
        asked = await asyncio.create_subprocess_exec(program, "--version", stdout=asyncio.subprocess.PIPE)
        own = DOVECOT_2_3 if (await asked.communicate())[0].startswith(b"2.3") else DOVECOT_2_4
        names = {"user": self.owner.pw_name, "group": grp.getgrgid(self.owner.pw_gid).gr_name}
        text = (own + COMMON).format(folder=folder, certificate=upstreams.certificate_file(HOST), **names, **ports)
        (folder / "conf").write_text(text)
        process = await asyncio.create_subprocess_exec(program, "-F", "-c", folder / "conf")

        def listening():
            assert process.returncode is None, "Dovecot did not start"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", ports["tls_port"])) == 0

        try:
            await eventually(listening)
            upstreams.name(f"{HOST}:993", ports["tls_port"])
            upstreams.name(f"{HOST}:143", ports["plain_port"])
            upstreams.name("other.test:993", ports["tls_port"])
            yield
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()

    @contextlib.asynccontextmanager
    async def smtp(self, upstreams):
        """Port 465 is TLS, 587 STARTTLS, and 25 has neither."""
        from aiosmtpd.smtp import SMTP, AuthResult

        def check(server, session, envelope, mechanism, given):
            right = (given.login.decode(), given.password.decode()) == (ADDRESS, PASSWORD)
            return AuthResult(success=right and not self.login_refusal, handled=False, message=self.login_refusal)

        def protocol(**options):
            return lambda: SMTP(self, hostname=HOST, authenticator=check, **options)

        loop, tls = asyncio.get_running_loop(), upstreams.tls(HOST)
        listeners = {
            465: await loop.create_server(protocol(auth_require_tls=False), "127.0.0.1", 0, ssl=tls),
            587: await loop.create_server(protocol(tls_context=tls), "127.0.0.1", 0),
            25: await loop.create_server(protocol(auth_require_tls=False), "127.0.0.1", 0),
        }
        with contextlib.ExitStack() as running:
            for port, listener in listeners.items():
                running.callback(listener.close)
                upstreams.name(f"{HOST}:{port}", listener.sockets[0].getsockname()[1])
            yield


@pytest.fixture
async def mail_host(upstreams):
    program = shutil.which("dovecot", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("Dovecot is not installed")
    # Not under pytest's folder, which Dovecot's unprivileged processes could not enter.
    with tempfile.TemporaryDirectory(prefix="roost-mail-", ignore_cleanup_errors=True) as folder:
        host = MailHost(Path(folder))
        async with host.imap(upstreams, program), host.smtp(upstreams):
            yield host
