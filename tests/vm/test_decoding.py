"""Bytes to text."""

import subprocess
import sys

import pytest

from roost_vm.decoding import decode, encoding_of


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_mark_counts_before_a_label_and_can_be_written_back(codec):
    data = "\ufeff“é”".encode(codec)
    assert decode(data, "latin1") == "“é”"
    assert encoding_of(data) == codec


@pytest.mark.parametrize("label", [None, "no-such-charset", "zlib", "punycode", "x-user-defined", "\udce9"])
@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("GIF89a \x1b[1mé\x01\x02", "utf-8"),
        ("Grüße aus Köln", "cp1252"),
        ("Привет, как дела", "cp1251"),
        ("こんにちは世界", "cp932"),
        ("url,username,password\n", "utf-16-le"),
    ],
)
def test_text_without_a_known_label_is_recognised(text, codec, label):
    assert decode(text.encode(codec), label) == text


def test_utf_8_that_is_cut_inside_a_letter_is_still_utf_8():
    assert decode("été à Noël".encode()[:-2]) == "été à No\ufffd"


def test_utf_8_loads_no_library():
    code = "import sys, roost_vm.decoding as d; d.decode('é'.encode()); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"chardet", "webencodings"} & set(loaded)
