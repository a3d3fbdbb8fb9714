"""Sending over a socket that is already connected. It blocks, so it runs on a thread."""

import base64
import contextlib
import smtplib
import socket
import ssl
from email.message import EmailMessage

from roost_harness.text import headline
from roost_server.tools.mail.account import MailAccount
from roost_server.tools.mail.imap import refused_login
from roost_vm.errors import RoostError, TooLargeError, UnavailableError

MAX_REPLY_LINES = 2000
READY = 220
SIGNED_IN = 235


class _Client(smtplib.SMTP):
    def __init__(self, host: str, connection: socket.socket) -> None:
        super().__init__(local_hostname="[127.0.0.1]")  # The server's own name is nobody's business.
        self._host = host
        self.sock = connection
        self._lines_left = MAX_REPLY_LINES

    def getreply(self) -> tuple[int, bytes]:
        """The library's own would collect continuation lines for ever."""
        if self.sock and self.file is None:
            self.file = self.sock.makefile("rb")
        lines = []
        while self.file and (line := self.file.readline(4096))[:3].isdigit():
            self._lines_left -= 1
            if self._lines_left < 0:
                raise TooLargeError(f"The mail server's answer is over the limit of {MAX_REPLY_LINES} lines.")
            lines.append(line[4:].strip())
            if line[3:4] != b"-":
                return int(line[:3]), b"\n".join(lines)
        raise smtplib.SMTPServerDisconnected


def submit(
    connection: socket.socket, account: MailAccount, tls: ssl.SSLContext, message: EmailMessage | None
) -> dict[str, str]:
    """Sign in and send, or with no message only sign in. Returns the recipients that were refused, and why."""
    host, secure = account.smtp.host, account.smtp.starts_in_tls
    client = _Client(host, tls.wrap_socket(connection, server_hostname=host) if secure else connection)
    with contextlib.closing(client):
        code, said = client.getreply()
        if code != READY:
            raise UnavailableError(f"{host} takes no mail from this server now: {_reply(code, said)}")
        client.ehlo()
        if not secure:
            if not client.has_extn("starttls"):
                raise RoostError(f"{host} offers no TLS on port {account.smtp.port}. Try port 465 or 587.")
            client.starttls(context=tls)
            client.ehlo()
        _sign_in(client, account)
        refused = _send(client, message, host) if message else {}
        with contextlib.suppress(OSError):
            client.quit()
        return refused


def _sign_in(client: _Client, account: MailAccount) -> None:
    said: bytes | str
    try:
        if "PLAIN" in client.esmtp_features.get("auth", "").upper().split():
            code, said = client.docmd("AUTH", f"PLAIN {base64.b64encode(account.plain_login).decode()}")
        else:
            code, said = client.login(account.login, account.password)
    except smtplib.SMTPAuthenticationError as error:
        code, said = error.smtp_code, error.smtp_error
    except UnicodeError:
        raise RoostError(f"{account.smtp.host} takes only a user name and password in ASCII.") from None
    except smtplib.SMTPServerDisconnected:
        raise
    except smtplib.SMTPException:
        raise RoostError(f"{account.smtp.host} offers no login by password on port {account.smtp.port}.") from None
    if code != SIGNED_IN:
        raise refused_login(account.smtp.host, _reply(code, said), passing=code // 100 == 4)


def _send(client: _Client, message: EmailMessage, host: str) -> dict[str, str]:
    try:
        return {address: _reply(*reply) for address, reply in client.send_message(message).items()}
    except smtplib.SMTPRecipientsRefused as error:
        refused = ", ".join(f"{address} ({_reply(*reply)})" for address, reply in error.recipients.items())
        raise RoostError(f"{host} refused {refused}, so nothing was sent.") from None
    except smtplib.SMTPResponseException as error:
        raise RoostError(f"{host} refused the mail: {_reply(error.smtp_code, error.smtp_error)}") from None
    except smtplib.SMTPNotSupportedError:
        raise RoostError(f"{host} takes only addresses in ASCII, so nothing was sent.") from None
    except OSError:
        raise UnavailableError(f"The connection to {host} broke. The mail may have been sent all the same.") from None


def _reply(code: int, said: bytes | str) -> str:
    return f"{code} {headline(said.decode(errors='replace') if isinstance(said, bytes) else said, 300)}"
