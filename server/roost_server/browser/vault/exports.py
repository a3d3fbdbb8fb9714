"""Reads the CSV files that password managers export, also after a spreadsheet has saved them again."""

import contextlib
import csv
import html
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from roost_server.browser.vault.codes import totp
from roost_server.browser.vault.entries import MAX_SITES, MAX_VALUE_CHARS, Entry, slug
from roost_server.browser.vault.sites import bare, parse_site
from roost_vm.decoding import decode, encoding_of
from roost_vm.errors import RoostError

HEADER_WITHIN_LINES = 10
COLUMNS = {
    "name": ("name", "title", "account"),
    "site": ("url", "urls", "loginuri", "website", "websiteaddress", "uri", "loginurl", "site"),
    "username": ("username", "loginusername", "loginname", "login", "user", "email"),
    "password": ("password", "loginpassword", "pwd"),
    "totp": ("totp", "logintotp", "otpauth", "otpsecret", "otpurl", "onetimepassword"),
}
"""The headings of each column, in small letters without spaces or marks. The first one that is not empty counts."""
LASTPASS = {"url", "extra", "grouping", "fav"}
KEEPASS_1 = {"account", "loginname", "website"}
RECYCLE_BINS = frozenset({
    "recycle bin", "cestino", "corbeille", "coș de gunoi", "keranjang sampah", "kosz", "koš", "koš za smeće", "kuka",
    "kôš", "lixeira", "papelera", "paperera", "papierkorb", "papirkurv", "papperskorg", "prullenbak", "prügikast",
    "reciclagem", "roskakori", "çöp kutusu", "šiukšlinė", "κάδος ανακύκλωσης", "корзина", "корпа за отпатке", "кошче",
    "смітник", "סל־מחזור", "سلة المهملات", "ถังขยะ", "အမှိုက်ပုံး", "ゴミ箱", "回收桶", "回收站", "휴지통",
})  # fmt: skip
"""KeePassXC exports deleted entries too, and only their group's name, in its user's language, tells them apart."""


class ImportProblem(msgspec.Struct):
    line: int
    message: str


@dataclass
class Export:
    logins: list[tuple[str, Entry]] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    """No message quotes the file: in a row that has slipped, any cell may be a password."""


def read_export(data: bytes) -> Export:
    lines = io.StringIO(_decoded(data), newline="").readlines()
    start, delimiter, headings = _header(lines)
    lines[start + 1 :] = (_unescaped(line, lines[start], set(headings)) for line in lines[start + 1 :])
    export = Export()
    for line, cells in _rows(lines, start + 1, delimiter):
        if not "".join(cells).strip() or list(map(_heading, cells)) == headings:
            continue
        try:
            if "".join(cells[len(headings) :]).strip():
                raise RoostError("it has more cells than the first line has headings")
            _add(export, line, dict(zip(headings, cells, strict=False)))
        except RoostError as error:
            export.problems.append(ImportProblem(line, f"Left out: {error}."))
    return export


def _decoded(data: bytes) -> str:
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"\x03\xd9\xa2\x9a")):
        raise RoostError("This is an archive, a workbook or a database, not a CSV file. Export as CSV, or unpack it.")
    with contextlib.suppress(UnicodeError):
        if encoding_of(data).startswith("utf"):  # A guessed code page would change passwords without a sign.
            return decode(data, errors="strict")
    raise RoostError("The file is not UTF-8 or UTF-16 text. Export it again, or save it as CSV UTF-8.")


def _unescaped(line: str, header: str, headings: set[str]) -> str:
    """Undo what two programs do beyond CSV. A spreadsheet that has saved KeePass's file has dropped its quotes."""
    if headings >= LASTPASS:
        return re.sub("&(amp|lt|gt);", lambda entity: html.unescape(entity[0]), line)
    if headings >= KEEPASS_1 and header.startswith('"'):
        return re.sub(r'\\([\\"])', lambda escape: escape[1].replace('"', '""'), line)
    return line


def _heading(cell: str) -> str:
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKC", cell).lower())


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        for delimiter in ",;\t|":
            headings = [_heading(cell) for cell in line.split(delimiter)]
            if all(set(COLUMNS[column]) & set(headings) for column in ("site", "password")):
                return number, delimiter, headings
    raise RoostError(
        "The file has no line of headings with a password and a site (such as url,username,password). "
        "Export your logins as CSV, not as JSON."
    )


def _rows(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)  # The size of the whole file is limited already.
    spaced = lines[start - 1].count(f"{delimiter} ") == lines[start - 1].count(delimiter)
    reader, line = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=spaced, strict=True), start + 1
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error:
        raise RoostError(
            f"The row at line {line} has a quotation mark out of place, or is cut short. Nothing was imported."
        ) from None


def _add(export: Export, line: int, row: Mapping[str, str]) -> None:
    def cell(column: str) -> str:
        return next((row[heading] for heading in COLUMNS[column] if row.get(heading, "").strip()), "")

    if row.get("archived", "").strip().lower() == "true":
        raise RoostError("it is archived")
    if RECYCLE_BINS.intersection(row.get("group", "").lower().split("/")[:2]):
        raise RoostError("it is in the recycle bin")
    password, key, username = cell("password"), cell("totp").strip(), cell("username").strip()
    if not password and not key:
        raise RoostError("it has no password")
    if re.search(r"\{REF:[A-Z]@[A-Z]:", username + password, re.IGNORECASE):
        raise RoostError("its user name or password only refers to another entry")
    if max(map(len, (password, key, username))) > MAX_VALUE_CHARS:
        raise RoostError(f"a value is over the limit of {MAX_VALUE_CHARS} characters")
    if not (sites := _sites(cell("site"))):
        raise RoostError("it names no web site")
    if key:
        try:
            totp(key, 0)
        except RoostError:
            if not password:
                raise RoostError("its authenticator key is not a TOTP key") from None
            key = ""
            export.problems.append(
                ImportProblem(line, "Imported without its authenticator key, which is not a TOTP key.")
            )
    if password != password.strip():
        export.problems.append(ImportProblem(line, "Its password begins or ends with a space, which was kept."))
    name = slug(cell("name")) or slug(bare(sites[0])) or "login"
    export.logins.append((name, Entry(sites=sites, username=username, password=password, totp=key)))


def _sites(cell: str) -> tuple[str, ...]:
    """Several are parted by commas or lines. Apps' addresses, and LastPass's `http://sn` for a note, are no sites."""
    sites = []
    for address in re.split(r"[\r\n]+|,\s*(?=\w+://)|,\s+" if "/" in cell else r"[,\s]+", cell):
        try:
            sites.append(parse_site(address))
        except RoostError:
            continue
    return tuple(dict.fromkeys(sites))[:MAX_SITES]
