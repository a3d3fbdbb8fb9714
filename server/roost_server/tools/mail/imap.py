"""A signed-in IMAP session on a socket that is already connected. It blocks, so it runs on a thread."""

import contextlib
import imaplib
import re
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
from imapclient import imap_utf7
from imapclient.response_parser import parse_fetch_response, parse_response

from roost_harness.text import headline
from roost_server.tools.mail.account import MailAccount
from roost_server.tools.mail.letters import Letter, read_letter
from roost_vm.errors import ForbiddenError, NotFoundError, RoostError, TooLargeError, UnavailableError

MAX_SESSION_BYTES = 40 * 1024 * 1024
MAX_SESSION_LINES = 50_000
SEARCHED_AT_ONCE = 50_000
"""Mails. The answer to a search is one line, and imaplib reads a megabyte of a line."""
_HEADERS = "BODY.PEEK[HEADER.FIELDS (FROM TO CC SUBJECT MESSAGE-ID)]<0.16384>"
_PURPOSES = ("sent", "trash", "junk", "drafts", "archive", "all")
_USUAL_NAMES = {"sent items": "sent", "sent messages": "sent", "deleted items": "trash", "deleted messages": "trash"}


class Folder(msgspec.Struct):
    name: str
    purpose: str | None


class Place(NamedTuple):
    """Names one mail for as long as it stays in its folder."""

    folder: str
    validity: int
    uid: int

    def __str__(self) -> str:
        return f"{self.folder}/{self.validity}/{self.uid}"

    @classmethod
    def parse(cls, text: str) -> "Place":
        if not (found := re.fullmatch(r"(.+)/([0-9]{1,10})/([0-9]{1,10})", text)):
            raise RoostError(f"{headline(text, 60)!r} is not a mail's id. `tools mail list` shows them.")
        return cls(found[1], int(found[2]), int(found[3]))


class Fetched(NamedTuple):
    place: Place
    flags: tuple[bytes, ...]
    letter: Letter


class _Client(imaplib.IMAP4):
    """Reads only so much, whatever the server announces."""

    def __init__(self, host: str, connection: socket.socket) -> None:
        self._connection = connection
        self._bytes_left, self._lines_left = MAX_SESSION_BYTES, MAX_SESSION_LINES
        super().__init__(host)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return self._connection

    def read(self, size: int) -> bytes:
        self._spend(size)
        return super().read(size)

    def readline(self) -> bytes:
        line = super().readline()
        self._spend(len(line))
        return line

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        self._lines_left -= 1
        if min(self._bytes_left, self._lines_left) < 0:
            raise TooLargeError(f"The mail server's answer is over the limit of {MAX_SESSION_BYTES >> 20} MiB.")


class Imap:
    def __init__(self, connection: socket.socket, account: MailAccount, tls: ssl.SSLContext) -> None:
        host, secure = account.imap.host, account.imap.starts_in_tls
        self._client = _Client(host, tls.wrap_socket(connection, server_hostname=host) if secure else connection)
        self._account = account
        self._tls = tls

    def sign_in(self) -> None:
        client, account = self._client, self._account
        if not account.imap.starts_in_tls:
            if "STARTTLS" not in client.capabilities:
                raise RoostError(f"{account.imap.host} offers no TLS on port {account.imap.port}. Try port 993.")
            client.starttls(self._tls)
        try:
            if "AUTH=PLAIN" in client.capabilities:
                client.authenticate("PLAIN", lambda _: account.plain_login)
            else:
                client.login(_quoted(account.login), account.password)
        except client.abort:
            raise
        except UnicodeError:
            raise RoostError(f"{account.imap.host} takes only a user name and password in ASCII.") from None
        except client.error as error:
            said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            passing = any(code in said for code in ("[UNAVAILABLE]", "[INUSE]", "[LIMIT]", "[SERVERBUG]"))
            raise refused_login(account.imap.host, headline(said, 300), passing=passing) from None

    def close(self) -> None:
        self._client.shutdown()

    def folders(self) -> list[Folder]:
        folders = []
        listed: Any = parse_response([line for line in _ok(self._client.list(), "list the folders") if line])
        for flags, spelled in zip(listed[::3], listed[2::3], strict=True):
            if b"\\noselect" not in (flags := [flag.lower() for flag in flags]):
                name = spelled.decode(errors="replace") if isinstance(spelled, bytes) else str(spelled)
                with contextlib.suppress(UnicodeError):
                    name = imap_utf7.decode(name.encode("ascii"))
                last = re.split(r"[./]", name.lower())[-1]
                marked = (each for each in _PURPOSES if f"\\{each}".encode() in flags or each == last)
                folders.append(Folder(name, next(marked, _USUAL_NAMES.get(last))))
        return folders

    def folder_for(self, purpose: str) -> str | None:
        return next((folder.name for folder in self.folders() if folder.purpose == purpose), None)

    def search(self, folder: str, keys: Sequence[str], texts: Sequence[tuple[str, str]], limit: int) -> list[Fetched]:
        """The headers of the last mails to arrive that match every key, such as `UNSEEN`, and every (field, text)."""
        validity = self._select(folder)
        uids: set[int] = set()
        for last in range(int(self._client.response("EXISTS")[1][-1] or 0), 0, -SEARCHED_AT_ONCE):
            among = f"{max(last - SEARCHED_AT_ONCE, 0) + 1}:{last}"
            found = self._uids(among, "UNDELETED", *keys)
            for field, text in texts:
                self._client.literal = text.encode()  # type: ignore[assignment]  # One literal to a command.
                found &= self._uids("CHARSET", "UTF-8", among, field)
            uids |= found
            if len(uids) >= limit:
                break
        return self._fetch(folder, validity, sorted(uids)[-limit:], _HEADERS)

    def fetch(self, place: Place, *, whole: bool = True, writable: bool = False) -> Fetched:
        """This leaves it unread."""
        same = self._select(place.folder, writable) == place.validity
        found = same and self._fetch(place.folder, place.validity, [place.uid], "BODY.PEEK[]" if whole else _HEADERS)
        if not found:
            raise NotFoundError("That mail is no longer there. List the folder again.")
        return found[0]

    def flag(self, place: Place, flag: str, on: bool) -> None:
        self.fetch(place, whole=False, writable=True)
        _ok(self._client.uid("STORE", str(place.uid), "+FLAGS" if on else "-FLAGS", f"({flag})"), "mark the mail")

    def move(self, place: Place, folder: str) -> None:
        self.fetch(place, whole=False, writable=True)
        command = "MOVE" if self._can("MOVE") else "COPY"
        _ok(self._client.uid(command, str(place.uid), _folder(folder)), f"move the mail to {folder}")
        if command == "COPY":
            self.erase(place)

    def erase(self, place: Place) -> None:
        self.flag(place, "\\Deleted", True)
        if self._can("UIDPLUS"):  # A plain EXPUNGE would also take what another program had marked.
            _ok(self._client.uid("EXPUNGE", str(place.uid)), "delete the mail")

    def keep_sent(self, raw: bytes, message_id: str) -> bool:
        """Put a copy among the sent mail, unless the provider has."""
        folder = self.folder_for("sent")
        if folder and not self.search(folder, [], [("HEADER Message-ID", message_id)], 1):
            now = imaplib.Time2Internaldate(time.time())
            _ok(self._client.append(_folder(folder), "(\\Seen)", now, raw), "keep a copy")
        return bool(folder)

    def newest(self, sender: Callable[[str], bool], since: float, among: int) -> Letter | None:
        found = self.search("INBOX", [], [], among)
        wanted = [each for each in found if each.letter.received_at >= int(since) and sender(each.letter.sender)]
        return self.fetch(wanted[0].place).letter if wanted else None

    def _can(self, capability: str) -> bool:
        return capability.encode() in b" ".join(_ok(self._client.capability(), "say what it can do")).upper().split()

    def _select(self, folder: str, writable: bool = False) -> int:
        if self._client.select(_folder(folder), readonly=not writable)[0] != "OK":
            raise NotFoundError(f"There is no folder {headline(folder, 80)!r}. `tools mail folders` shows them.")
        return int(self._client.response("UIDVALIDITY")[1][-1] or 0)

    def _uids(self, *keys: str) -> set[int]:
        lines = _ok(self._client.uid("SEARCH", *keys), "search")
        return {int(uid) for line in lines for uid in (line or b"").split()}

    def _fetch(self, folder: str, validity: int, uids: Sequence[int], part: str) -> list[Fetched]:
        if not uids:
            return []
        items = _ok(self._client.uid("FETCH", ",".join(map(str, uids)), f"(UID FLAGS INTERNALDATE {part})"), "fetch")
        answers: Any = parse_fetch_response(items, normalise_times=False)
        found = []
        for uid in sorted(answers.keys() & uids, reverse=True):
            facts = answers[uid]
            if raw := next((value for name, value in facts.items() if name.startswith(b"BODY[")), None):
                letter = read_letter(raw, arrived.timestamp() if (arrived := facts.get(b"INTERNALDATE")) else 0)
                found.append(Fetched(Place(folder, validity, uid), facts.get(b"FLAGS", ()), letter))
        return found


def refused_login(host: str, said: str, *, passing: bool) -> RoostError:
    if passing:
        return UnavailableError(f"{host} cannot sign you in just now, and says “{said}”. Try again later.")
    return ForbiddenError(f"{host} refused the login, and says “{said}”. Many providers want an app password here.")


def _ok(answer: tuple[str, list[Any]], doing: str) -> list[Any]:
    status, data = answer
    if status != "OK":
        said = data[-1].decode(errors="replace") if isinstance(data[-1], bytes) else status
        raise RoostError(f"The mail server would not {doing}: {headline(said, 200)}")
    return data


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _folder(name: str) -> str:
    return _quoted(imap_utf7.encode(name).decode())
