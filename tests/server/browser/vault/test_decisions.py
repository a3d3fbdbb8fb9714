"""Which pages and senders belong to a site, which number is a code, and which text is a secret."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from roost_server.browser.vault.codes import code_in, totp
from roost_server.browser.vault.hiding import Hider
from roost_server.browser.vault.sites import covers, parse_site, writes_for


@pytest.mark.parametrize(
    ("site", "url", "expected"),
    [
        ("shop.test", "https://shop.test/login", True),
        ("shop.test", "https://www.shop.test/", True),
        ("https://www.shop.test:443/a", "https://shop.test/", True),
        ("bücher.test", "https://xn--bcher-kva.test/", True),
        ("*.shop.test", "https://id.shop.test/", True),
        ("shop.test:8443", "https://shop.test:8443/", True),
        ("shop.test", "https://shop.test:8443/", False),
        ("shop.test", "http://shop.test/", False),
        ("shop.test", "https://users.shop.test/", False),
        ("shop.test", "https://shop.test.other.test/", False),
        ("shop.test", "https://shop.test@other.test/", False),
        ("shop.test", "https://sh\N{CYRILLIC SMALL LETTER O}p.test/", False),
        ("*.shop.test", "https://myshop.test/", False),
        ("shop.test", "blob:https://shop.test/1", False),
        ("shop.test", "about:blank", False),
    ],
)
def test_a_site_covers_only_its_own_origins(site, url, expected):
    assert covers([parse_site(site)], url) is expected


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("a@id.shop.test", True),
        ("a@shop.test", True),
        ("a@mail.id.shop.test", True),
        ("codes@sender.test", True),
        ("other@sender.test", False),
        ("a@myshop.test", False),
        ("id.shop.test@other.test", False),
        ("a@test", False),
        ("", False),
    ],
)
def test_a_code_is_taken_only_from_the_sites_own_mail(address, expected):
    assert writes_for(address, "id.shop.test", ["codes@sender.test"]) is expected


@pytest.mark.parametrize(
    ("length", "algorithm", "code"), [(20, "SHA1", "94287082"), (32, "SHA256", "46119246"), (64, "sha512", "90693936")]
)
def test_totp_gives_the_codes_of_rfc_6238(length, algorithm, code):
    key = base64.b32encode((b"1234567890" * 7)[:length]).decode().rstrip("=")
    assert totp(f"otpauth://totp/Shop:ada?secret={key}&digits=8&algorithm={algorithm}", 59) == code


def test_a_key_may_be_typed_as_sites_show_it():
    assert totp("gezd gnbv gy3t qojq gezd gnbv gy3t qojq", 59) == "287082"


@pytest.mark.parametrize(
    ("subject", "text", "code"),
    [
        ("482915 is your code", "", "482915"),
        ("Sign in", "Order 77120034 is waiting.\nYour code is 482 915. It lasts 10 minutes. © 2030", "482915"),
        ("Your code", "G-482915", "482915"),
        ("Ihr Bestätigungscode", "Hallo,\n\n   4829\n", "4829"),
        ("Verify", "Use the code X7K2PQ, or https://shop.test/v/111222", "X7K2PQ"),
        ("Hello", "Enter 482915 to go on.", "482915"),
        ("Your code", "Sent on 2030-01-31. Call 555 123 4567 about order #123456, of $1500.", None),
        ("Receipts", "111222 and 333444", None),
    ],
)
def test_the_code_is_told_from_a_mails_other_numbers(subject, text, code):
    assert code_in(subject, text) == code


@pytest.mark.parametrize("spell", [str, str.upper, quote, quote_plus, html.escape, lambda text: json.dumps(text)[1:-1]])
def test_a_typed_secret_is_hidden_however_it_is_escaped(spell):
    secret = "p@ss \\w\"ö'rd<&>/1"
    assert Hider([secret])(f"a={spell(secret)};") == "a=[hidden];"


def test_a_short_secret_is_hidden_only_where_it_stands_alone():
    assert Hider(["4829"])("4829, 48 29, code4829, 148290") == "[hidden], [hidden], code[hidden], 148290"
    assert Hider(stored=["cat"])("a cat") == "a cat"


def test_secrets_that_overlap_leave_no_part_showing():
    assert Hider(["abcdefgh"], ["efghijkl"])("<abcdefghijkl>") == "<[hidden]>"


def test_a_value_that_a_page_made_up_cannot_stall_the_search():
    assert Hider(["\\" * 500 + "x", "+ " * 500 + "x"]).spans("\\" * 100_000 + "+" * 100_000) == []


@pytest.mark.parametrize("kind", ["typed", "stored"])
@pytest.mark.parametrize("word", ["password", "Password", "shopping", "football", "settings", "computer", "12345678"])
def test_a_secret_that_is_ordinary_text_is_hidden_only_where_it_is_called_one(kind, word):
    hide = Hider(**{kind: [word]})
    page = f'textbox "Password"; Forgot your password? More {word} here: /reset-{word}'
    assert hide(page) == page
    for label in ("Your password is ", "Password: ", "?pwd=", '"password": "'):
        assert hide(f"{label}{word}.") == f"{label}[hidden]."


@pytest.mark.parametrize("secret", ["password1", "passWord", "xkqjzhvb", "correcthorsebatterystaple", "40001234"])
def test_any_other_secret_is_hidden_wherever_it_is(secret):
    assert Hider(stored=[secret])(f"a {secret} b") == Hider([secret])(f"a {secret} b") == "a [hidden] b"
