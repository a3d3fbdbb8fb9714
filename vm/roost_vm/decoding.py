"""Bytes to text, for all of roost. The libraries load only when needed, so that commands start at once."""

import contextlib

_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's mark starts with UTF-16's.


def decode(data: bytes, label: str | None = None, errors: str = "replace") -> str:
    """Give the label `utf-8` where a guess could do harm, as to a password."""
    return data.decode(encoding_of(data, label), errors).removeprefix("\ufeff")


def encoding_of(data: bytes, label: str | None = None) -> str:
    """The codec that a byte-order mark declares, or a label as browsers read it, or else chardet's choice.

    It keeps a mark as U+FEFF, so text that is encoded with it again has the same mark.
    """
    if marked := next((name for name in _MARKED if data.startswith("\ufeff".encode(name))), None):
        return marked
    if label and label.isascii():
        import webencodings

        if (known := webencodings.lookup(label)) and known.name not in ("replacement", "x-user-defined"):
            return "gb18030" if known.name == "gbk" else str(known.codec_info.name)
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in data.decode():
            return "utf-8"
    import chardet

    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, compat_names=False)
    return found["encoding"] or "utf-8"
