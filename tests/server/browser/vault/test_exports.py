"""Password managers' CSV files. The headings are theirs; the rows are made up."""

import pytest

from roost_server.browser.vault.entries import Entry
from roost_server.browser.vault.exports import read_export
from roost_vm.errors import RoostError

KEY = "JBSWY3DPEHPK3PXP"
CELLS = {"url": "https://shop.test/login", "password": '"pä,""ss;1"', "key": KEY}
LOGIN = Entry(sites=("shop.test",), username="ada", password='pä,"ss;1')
EXPORTS = {
    "chrome": "name,url,username,password,note\nShop,{url},ada,{password},\n",
    "firefox": '"url","username","password","httpRealm","formActionOrigin","guid"\r\n"{url}","ada",{password},,"",""',
    "safari": "Title,URL,Username,Password,Notes,OTPAuth\nShop,{url},ada,{password},,otpauth://totp/a?secret={key}\n",
    "bitwarden": "folder,favorite,type,name,notes,fields,reprompt,login_uri,login_username,login_password,login_totp\n"
    ',,login,Shop,"two\nlines",,0,"{url},androidapp://test.shop",ada,{password},{key}\n',
    "lastpass": "url,username,password,totp,extra,name,grouping,fav\n{url},ada,{password},{key},,Shop,,0\n",
    "keepassxc": '"Group","Title","Username","Password","URL","Notes","TOTP"\nRoot,Shop,ada,{password},{url},,{key}\n',
    "keepass": '"Account","Login Name","Password","Web Site","Comments"\nShop,ada,{password},shop.test,\n',
    "dashlane": "username,username2,username3,title,password,note,url,category,otpSecret\n"
    "ada,,,Shop,{password},,{url},,{key}\n",
    "proton": "type,name,url,email,username,password,note,totp\nlogin,Shop,{url},ada,,{password},,{key}\n",
}
CHROME = EXPORTS["chrome"].format(**CELLS)


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_each_managers_export_gives_the_login(text):
    export = read_export(text.format(**CELLS).encode())
    ((name, entry),) = export.logins
    assert name in ("shop", "shop.test")
    assert (entry.sites, entry.username, entry.password) == (LOGIN.sites, LOGIN.username, LOGIN.password)
    assert (KEY in entry.totp, export.problems) == ("{key}" in text, [])


@pytest.mark.parametrize(
    "data",
    [
        CHROME.replace("\n", "\r\n").encode("utf-8-sig"),
        CHROME.replace("\n", "\r").encode(),
        CHROME.encode("utf-16"),
        'name, url, username, password\nShop, shop.test, ada, "pä,""ss;1"\n'.encode(),
        f"My passwords\n\n{CHROME}\n,,,,\n".encode(),
        'sep=;\nName;URL;User name;Password\nShop;shop.test;ada;"pä,""ss;1"\n'.encode(),
        'name\turl\tusername\tpassword\nShop\tshop.test\tada\t"pä,""ss;1"\n'.encode(),
    ],
)
def test_a_file_that_was_saved_again_gives_the_same(data):
    assert read_export(data).logins == [("shop", LOGIN)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CHROME.encode("cp1252"), "not UTF-8"),
        (b'{"items": []}', "no line of headings"),
        (b"", "no line of headings"),
        (b"PK\x03\x04", "archive"),
        (b'url,password\na.test,one\nb.test,"cut', "line 3"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(data, cause):
    with pytest.raises(RoostError, match=cause):
        read_export(data)


def test_rows_that_are_left_out_are_named_by_line_and_never_quoted():
    rows = ["url,password,totp", "http://sn,secret,", "a.test,sec,ret,s", "b.test,secret,steam://secret", "c.test,,"]
    export = read_export("\n".join(rows).encode())
    assert [name for name, _ in export.logins] == ["b.test"]
    assert [problem.line for problem in export.problems] == [2, 3, 4, 5]
    assert "secret" not in repr(export)


def passwords(text):
    return [(name, entry.password) for name, entry in read_export(text.encode()).logins]


@pytest.mark.parametrize(
    ("manager", "written", "meant"),
    [
        ("lastpass", "a&amp;b&lt;&gt;&amp;lt;&copy", "a&b<>&lt;&copy"),
        ("chrome", "a&amp;b", "a&amp;b"),
        ("keepass", r'"a\",b\\"', 'a",b\\'),
        ("keepassxc", r'"a\\b\"', "a\\\\b\\"),
    ],
)
def test_a_managers_own_escapes_are_undone_in_its_layout_only(manager, written, meant):
    assert passwords(EXPORTS[manager].format(**CELLS | {"password": written})) == [("shop", meant)]


def test_deleted_logins_and_references_of_keepassxc_are_left_out():
    groups = {"Root/Recycle Bin": "old", "Passwörter/Papierkorb/Work": "older", "Root/Recycle Bins": "live"}
    groups["Root"] = "{REF:P@I:46C9B1FFBD4ABC4BBB260C6190BAD20C}"
    rows = [f"{group},shop,ada,{password},shop.test" for group, password in groups.items()]
    assert passwords("\n".join(["Group,Title,Username,Password,URL", *rows])) == [("shop", "live")]


def test_a_long_note_does_not_stop_the_import():
    assert passwords(f'url,password,note\na.test,one,"{"n" * 140_000}"\n') == [("a.test", "one")]
