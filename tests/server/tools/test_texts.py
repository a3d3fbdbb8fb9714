"""Pages and mails as they are really written."""

import base64
import email
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_server.browser.vault.codes import code_in
from roost_server.tools.html_text import read_html
from roost_server.tools.mail.account import Endpoint, MailSettings
from roost_server.tools.mail.letters import addresses, compose, read_letter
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


def multipart(kind, *parts, head=""):
    body = "".join(f"--{kind}\r\n{part}\r\n" for part in parts)
    return f"{head}Content-Type: multipart/{kind}; boundary={kind}\r\n\r\n{body}--{kind}--\r\n"


HTML = "Content-Type: text/html\r\n\r\n<p>Body</p>"
FOOTER = "Content-Disposition: inline\r\n\r\nFooter"
PDF = "Content-Type: application/pdf; name=a.pdf\r\n\r\n%PDF"
INNER = multipart("related", "\r\nInner text", PDF, head="From: bob@x.test\r\nSubject: Plans\r\n")


@pytest.mark.parametrize(
    ("parts", "files"),
    [
        ([HTML, FOOTER], []),
        ([multipart("alternative", "\r\nBody", HTML), FOOTER], []),
        (["\r\nBody", PDF, FOOTER, "Content-Disposition: attachment; filename=b.txt\r\n\r\nb"], ["a.pdf", "b.txt"]),
        ([HTML, "Content-Type: image/png\r\n\r\nPNG", FOOTER], ["attachment.png"]),
    ],
)
def test_every_part_of_a_mail_is_text_or_an_attachment(parts, files):
    letter = read_letter(multipart("mixed", *parts).encode(), 0)
    assert (letter.text, [each.name for each in letter.attachments]) == ("Body\n\nFooter", files)


@pytest.mark.parametrize(
    "rest", [f"\r\n{INNER}", f"Content-Transfer-Encoding: base64\r\n\r\n{base64.encodebytes(INNER.encode()).decode()}"]
)
def test_a_mail_forwarded_as_an_attachment_is_read_and_can_be_saved(rest):
    forwarded = f"Content-Type: message/rfc822\r\nContent-Disposition: attachment\r\n{rest}"
    letter = read_letter(multipart("mixed", "\r\nSee this", forwarded).encode(), 0)
    assert letter.text == "See this\n\n[Attached mail]\nFrom: bob@x.test\nSubject: Plans\n\nInner text"
    assert [each.name for each in letter.attachments] == ["attachment.eml", "a.pdf"]
    assert read_letter(letter.attachments[0].data, 0).text == "Inner text"


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [("gb2312", "gbk", "朱镕基"), ("ks_c_5601-1987", "cp949", "똠방"), ("windows-874", "cp874", "สวัสดี")],
)
def test_labels_in_headers_are_read_in_the_same_way(label, codec, text):
    word = f"=?{label}?B?{base64.b64encode(text.encode(codec)).decode()}?="
    files = [f'name="{word}"', f"name*={label}''{quote(text, encoding=codec)}"]
    parts = [f"Content-Type: application/pdf; {name}\r\n\r\n%PDF" for name in files]
    letter = read_letter(multipart("mixed", *parts, head=f"From: {word} <a@x.test>\r\nSubject: {word}\r\n").encode(), 0)
    assert (letter.subject, letter.author) == (text, f"{text} <a@x.test>")
    assert [each.name for each in letter.attachments] == [text, text]


def test_a_header_in_a_code_page_and_flowed_lines_are_read():
    raw = "Subject: Grüße aus Köln\nContent-Type: text/plain; format=flowed; delsp=yes\n\nhttps://x.te \nst/a\n-- \nAda"
    letter = read_letter(raw.encode("cp1252"), 0)
    assert (letter.subject, letter.text) == ("Grüße aus Köln", "https://x.test/a\n-- \nAda")


def test_an_answer_names_long_ids_whole_and_unencoded():
    *earlier, last = [f"<AM9PR07MB{n:040}@AM9PR07MB7890.eurprd07.prod.outlook.test>" for n in range(60)]
    asked = read_letter(f"Message-ID:\r\n {last}\r\nReferences: {','.join(earlier)}\r\n\r\n".encode(), 0)
    server = Endpoint("x.test", 993)
    answer = compose(MailSettings(address="a@x.test", imap=server, smtp=server), {}, "é" * 90, "é" * 900, (), asked)
    sent = email.message_from_bytes(answer.as_bytes())
    first, *rest = sent["References"].split()
    assert (sent["In-Reply-To"].strip(), first, rest) == (last, earlier[0], [*earlier, last][-len(rest) :])
    assert all(len(line) <= 78 for line in answer.as_bytes().splitlines() if b"<AM9" not in line)


def test_a_space_after_a_header_does_not_leave_an_attachment_encoded():
    raw = b"Content-Type: application/pdf \r\nContent-Transfer-Encoding: base64 \r\n\r\nJVBERg=="
    assert read_letter(raw, 0).attachments[0].data == b"%PDF"


def test_a_code_is_found_in_a_mail_that_is_laid_out_with_tables():
    html = """<table><tr><td><img src="https://t.test/999999.gif"><table><tr><td><p>Your code</p></td></tr>
        <tr><td><b>123</b><b>456</b></td></tr><tr><td>Shop, 94107 San Francisco</td></tr></table></td></tr></table>"""
    assert code_in("Hello", read_letter(f"Content-Type: text/html\r\n\r\n{html}".encode(), 0).text) == "123456"
