"""Output is cut at whole sequences, and queries are taken out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_vm.guest.terminals.sieve import MAX_SEQUENCE_BYTES, Sieve, without_queries

QUERIES = [
    *(
        b"\x1b[c",
        b"\x1b[>0c",
        b"\x1bZ",
        b"\x1b[6n",
        b"\x1b[?996n",
        b"\x1b[?2026$p",
        b"\x1b[>q",
        b"\x1b[?u",
        b"\x1b[?4m",
    ),
    *(b"\x1b[18t", b"\x1b[21t", b"\x1b]11;?\x07", b"\x1b]4;1;?\x1b\\", b"\x1b]52;c;?\x07", b"\x1bP+q544e\x1b\\"),
]
OTHERS = [
    *(
        b"text?",
        "é漢😀".encode(),
        b"\x1b[1;31m",
        b"\x1b[?1049h",
        b"\x1b[2 q",
        b"\x1b[22;0t",
        b"\x1b[u",
        b"\x1b(0",
        b"\x1b7",
    ),
    *(
        b"\x1b]2;why?\x07",
        b"\x1b]52;c;aGk=\x1b\\",
        b"\x1b]8;;https://example.org/?q\x1b\\",
        b"\x1bPq#0~\x1b\\",
        b"\x1b[!p",
    ),
]


def through(chunks):
    sieve = Sieve()
    return b"".join(without_queries(sieve.whole(chunk)) for chunk in chunks)


@given(st.lists(st.sampled_from(QUERIES + OTHERS)), st.integers(1, 9))
def test_only_queries_go_however_the_output_is_split(pieces, step):
    stream = b"".join(pieces)
    expected = b"".join(b"\x1b\\" if piece in QUERIES else piece for piece in pieces)
    assert through(stream[at : at + step] for at in range(0, len(stream), step)) == expected


@given(st.lists(st.binary(max_size=8) | st.sampled_from([b"\x1b", b"\x1b]", b"\x1b[", b"\x1bP", b"\x07"])))
def test_garbage_is_delayed_and_never_lost(chunks):
    sieve = Sieve()
    assert b"".join(map(sieve.whole, [*chunks, b"\x18"])) == b"".join(chunks) + b"\x18"


def test_taking_one_query_out_does_not_make_another():
    assert b"52;c;?" not in through([b"\x1b]5\x1b[c2;c;?\x07"])


@pytest.mark.parametrize(("end", "left"), [(b"\x07", b""), (b"\x1b\\", b"\x1b\\")])
def test_an_endless_string_is_dropped(end, left):
    flood = [b"A" * 65536] * (3 * MAX_SEQUENCE_BYTES // 65536)
    assert through([b"a\x1b]52;c;", *flood, end + b"b"]) == b"a" + left + b"b"
