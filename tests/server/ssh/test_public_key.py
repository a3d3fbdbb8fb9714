import textwrap

import asyncssh
import pytest

from roost_server.ssh.public_key import read_public_key
from roost_vm.errors import RoostError

KEY = asyncssh.generate_private_key("ssh-ed25519", comment="ada@laptop")
LINE = KEY.export_public_key().decode().strip()


@pytest.mark.parametrize(
    "text",
    [
        LINE,
        f"\ufeff{LINE}\r\n",
        f"\n# my key\n  {LINE}  \n\n",
        f'"{LINE}"',
        LINE.replace(" ", "\t"),
        LINE.replace(" ", "\N{NO-BREAK SPACE}"),
        "\r\n".join(textwrap.wrap(LINE, 40)),
        KEY.export_public_key("rfc4716").decode().replace("\n", "\r\n"),
    ],
    ids=["plain", "notepad", "padded", "quoted", "tabs", "no-break", "wrapped", "rfc4716"],
)
def test_a_key_is_read_however_it_was_pasted(text):
    key = read_public_key(text)
    assert (key.get_fingerprint(), key.get_comment()) == (KEY.get_fingerprint(), "ada@laptop")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not an SSH public key"),
        (LINE[:50], "part of it is missing"),
        (f"{LINE}\n{LINE}", "more than one"),
        (f'command="ls" {LINE}', "Options"),
        (KEY.export_private_key().decode(), "private key"),
        (asyncssh.generate_private_key("ssh-rsa", key_size=1024).export_public_key().decode(), "too weak"),
        (KEY.generate_user_certificate(KEY, "id").export_certificate().decode(), "Certificates"),
    ],
    ids=["empty", "cut", "two", "options", "private", "weak", "certificate"],
)
def test_anything_else_is_refused_with_the_cause(text, cause):
    with pytest.raises(RoostError, match=cause):
        read_public_key(text)
