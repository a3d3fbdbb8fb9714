import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_server.files.text import Document, NotTextError
from roost_vm.link.messages.files import path_bytes, path_text


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_an_edit_keeps_the_mark_the_encoding_and_the_line_endings(mark, encoding, ending):
    document = Document.read(mark + f"café{ending}two".encode(encoding), "f")
    assert document.text == "café\ntwo"
    assert document.edited("café\nnew\ntwo") == mark + f"café{ending}new{ending}two".encode(encoding)


def test_with_mixed_endings_untouched_lines_keep_theirs():
    document = Document.read(b"a\r\nb\r\nc\nd\r\ne\r\nf\n", "f")
    assert document.newline == "mixed"
    assert document.edited("a\nB\nadded\nc\nD\ne\nf\n") == b"a\r\nB\r\nadded\r\nc\nD\r\ne\r\nf\n"


@given(st.text("ab\r\n\u2028\x0c\ufeff"))
def test_saving_without_a_change_gives_the_same_bytes(content):
    document = Document.read(content.encode(), "f")
    assert document.edited(document.text) == content.encode()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("one\ncafé".encode("cp1252"), r"not valid UTF-8 \(line 2\)"),
        (b"\x89PNG\r\n\x1a\n\0\0", "binary"),
        ("text".encode("utf-16-le"), "UTF-16 without a byte order mark"),
    ],
)
def test_what_cannot_be_edited_safely_is_refused_with_the_cause(data, cause):
    with pytest.raises(NotTextError, match=cause):
        Document.read(data, "f")


@pytest.mark.parametrize("name", [b"plain", "é😀".encode(), b"caf\xe9", b"\xed\xb2\x80", "\U0010ffe9".encode()])
def test_any_file_name_survives_as_valid_text(name):
    assert path_bytes(path_text(name).encode().decode()) == name
