"""Tells Claude Code that the machine's token is a key to use, unless the user has chosen otherwise.

Its first start would else advise against the key and offer a sign-in, and exit if that is out of reach.
"""

import contextlib
import json
from pathlib import PurePath

from roost_vm.errors import RoostError
from roost_vm.guest.capture.peeking import ending
from roost_vm.guest.space import UserSpace
from roost_vm.link.messages.egress import TOKEN_ENDING

PEEK_BYTES = 256 * 1024
_KNOWN_AS = TOKEN_ENDING[-20:]
_NEW_FILE = json.dumps({"customApiKeyResponses": {"approved": [_KNOWN_AS], "rejected": []}})
# Python starts only for a file that has neither an answer about this key nor a sign-in.
_SCRIPT = f"""
umask 077
[ -e .claude.json ] || printf %s '{_NEW_FILE}' > .claude.json
grep -q -e '"{_KNOWN_AS}"' -e '"oauthAccount"' -e '"primaryApiKey"' .claude.json || exec "$@"
"""
_ADD = f"""
import json, pathlib
path = pathlib.Path(".claude.json").resolve()
settings = json.loads(path.read_bytes())
settings.setdefault("customApiKeyResponses", {{}}).setdefault("approved", []).append({_KNOWN_AS!r})
draft = path.with_name(".claude.json.roost")
draft.write_text(json.dumps(settings, indent=2))
draft.replace(path)
"""


def approve_token(space: UserSpace) -> None:
    """It runs as the user, and nothing waits for it."""
    if f'"{_KNOWN_AS}"'.encode() in ending(space, PurePath(space.home, ".claude.json"), PEEK_BYTES):
        return
    with contextlib.suppress(RoostError):
        space.spawn(["/bin/sh", "-c", _SCRIPT, "sh", *space.python, "-c", _ADD])
