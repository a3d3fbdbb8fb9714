"""Pages and mails as they are really written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_server.tools.html_text import read_html
from roost_server.tools.mail.letters import addresses, read_letter
from roost_vm.errors import RoostError


def test_html_keeps_its_structure_and_loses_what_nobody_sees():
    html = """<title>Shop</title><meta name=a content=b><style>p{}</style><svg><title>icon</title></svg>
        <nav>R&amp;D <b>12</b><b>34</b></nav><ul><li>a<li>b</ul><table><tr><th>a<th>b<tr><td>1<td>2</table>
        <pre>if a:\n    b</pre><a href=/c>c</a><script>x()</script>"""
    title, text = read_html(html, "https://x.test/")
    assert title == "Shop"
    assert text.split("\n\n") == [
        "R&D 1234",
        "- a\n- b",
        "| a | b |\n| --- | --- |\n| 1 | 2 |",
        "```\nif a:\n    b\n```",
        "[c](https://x.test/c)",
    ]


def test_html_that_cannot_be_read_whole_says_so():
    assert read_html("<div>a" * 3000).text.endswith("left out.]")
    assert "too complex" in read_html("<a href=b>a</a>" * 10_000, f"https://x.test/{'a' * 200_000}/").text


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("gb2312", "gb18030", "朱镕基 €𠀀"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("windows-874", "cp874", "สวัสดี…"),
        ("shift_jis", "cp932", "①髙橋"),
        ("iso-2022-jp", "iso-2022-jp", "日本語"),
        ("iso-8859-9", "cp1254", "“ğ”"),
        ("us-ascii", "utf-8", "“é”"),
    ],
)
def test_a_mail_is_read_as_a_browser_reads_its_label(label, codec, text):
    assert read_letter(f"Content-Type: text/plain; charset={label}\r\n\r\n{text}".encode(codec), 0).text == text


def test_a_mail_with_raw_utf_8_and_an_empty_plain_part_is_read():
    raw = (
        "From: Zoë <Zoe@x.test>\r\nSubject: Café\r\nContent-Type: multipart/alternative; boundary=b\r\n\r\n"
        "--b\r\nContent-Type: text/plain\r\n\r\n\r\n--b\r\nContent-Type: text/html\r\n\r\n<b>Voilà</b>\r\n--b--\r\n"
    )
    letter = read_letter(raw.encode(), 0)
    assert (letter.sender, letter.subject, letter.text) == ("zoe@x.test", "Café", "Voilà")


@given(st.sampled_from(["From", "To", "Message-ID", "Subject"]), st.text('a@<>":;,.()[]\\=? é', max_size=12))
def test_a_broken_header_does_not_hide_the_text(name, value):
    assert read_letter(f"{name}: {value}\r\n\r\nthe text".encode(), 0).text == "the text"


def test_addresses_may_have_names_and_foreign_domains():
    found = addresses(['"Lovelace, Ada" <ada@bücher.test>, bob@x.test'])
    assert [each.addr_spec for each in found] == ["ada@xn--bcher-kva.test", "bob@x.test"]


@pytest.mark.parametrize("text", ["", "ada", "ada@", "a@b.test\r\nBcc: c@d.test"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(RoostError, match="not a mail address"):
        addresses([text])
