"""Changing a file's text while its encoding, its byte-order mark and its line ends stay, without I/O."""

import re

from roost_vm.decoding import encoding_of
from roost_vm.errors import ConflictError, NotFoundError, RoostError

_MARK = "\ufeff"
_LINE_END = re.compile(r"\r\n|\r(?!\n)|(?<!\r)\n")


def rewrite(name: str, before: bytes, content: str) -> bytes:
    """`content` saved as `before` was. If it has carriage returns of its own, its line ends are taken as meant."""
    encoding = encoding_of(before)
    text = before.decode(encoding, "replace")
    if "\0" in text:
        return content.encode()
    if "\r" not in content:
        content = content.replace("\n", _usual_line_end(text))
    if text.startswith(_MARK):
        content = _MARK + content.removeprefix(_MARK)
    return _encode(name, content, encoding)


def replace(name: str, before: bytes, old: str, new: str, every: bool) -> tuple[bytes, int]:
    """The bytes after an edit, and in how many places they differ. A newline in `old` matches any line end."""
    encoding = encoding_of(before)
    errors = "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
    try:
        text = before.decode(encoding, errors)
    except UnicodeError:
        raise RoostError(f"{name} seems to be {encoding}, but is not valid as that. Use sed.") from None
    pattern = re.escape(old) if "\r" in old else f"(?:{_LINE_END.pattern})".join(map(re.escape, old.split("\n")))
    usual = _usual_line_end(text)

    def replacement(match: re.Match[str]) -> str:
        if "\r" in old + new or "\n" not in new:
            return new
        ends = _LINE_END.findall(match[0]) or [own[0] if (own := _LINE_END.search(text, match.end())) else usual]
        *lines, last = new.split("\n")
        return "".join(line + ends[min(index, len(ends) - 1)] for index, line in enumerate(lines)) + last

    after, places = re.subn(pattern, replacement, text)
    if places == 0:
        raise NotFoundError(f"`old` does not occur in {name}. Read the file, and copy the text exactly.")
    if places > 1 and not every:
        raise ConflictError(f"`old` occurs {places} times in {name}. Include more of its surroundings, or set `all`.")
    if _encode(name, text, encoding, errors) != before:
        raise RoostError(f"{name} seems to be {encoding}, but saving it as that would change other bytes. Use sed.")
    if encoding == "utf-8" and not new.isascii() and not before.isascii() and before.decode(errors="ignore").isascii():
        raise RoostError(f"{name} is not UTF-8, and its encoding is unknown. Add only ASCII, or convert it with iconv.")
    return _encode(name, after, encoding, errors), places


def _usual_line_end(text: str) -> str:
    pairs = text.count("\r\n")
    counts = {"\n": text.count("\n") - pairs, "\r\n": pairs, "\r": text.count("\r") - pairs}
    return max(counts, key=counts.__getitem__)


def _encode(name: str, text: str, encoding: str, errors: str = "strict") -> bytes:
    try:
        return text.encode(encoding, errors)
    except UnicodeEncodeError as error:
        raise RoostError(
            f"{name} seems to be {encoding}, which has no {text[error.start]!r}, so it was left as it is. "
            "Do without that character, or first convert the file with iconv."
        ) from None
