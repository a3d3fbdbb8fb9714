"""The patterns of "always allow" rules: which to offer for a command, and what one covers."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence

MAX_PATTERN_CHARS = 500
FILE_TOOLS = ("write", "edit")
_COMPOUND = re.compile(r"[;&|<>`$(){}\\\n\r]")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]*")
_PROGRAM = re.compile(r"[\w./+-]+")
_TOO_BROAD = re.compile(
    r"(.*/)?(sudo|su|doas|env|exec|eval|command|builtin|source|\.|xargs|find|nohup|setsid|nice|time|timeout|watch|"
    r"(ba|da|z)?sh|python[\d.]*|node|npx|uvx|perl|ruby|awk|sed|ssh|curl|wget|rm|dd|agent|tools)"
)
"""Programs that run others or destroy things, for which a prefix would allow far more than the user saw."""
_WITH_SUBCOMMANDS = ("git", "gh", "npm", "pip", "uv", "cargo", "go", "docker", "apt", "apt-get", "systemctl")


def suggest(command: str) -> str | None:
    """A prefix such as `git status *` for a plain command, and otherwise the exact command."""
    words = command.split()
    if words and not _COMPOUND.search(command) and _PROGRAM.fullmatch(words[0]) and not _TOO_BROAD.fullmatch(words[0]):
        if words[0] not in _WITH_SUBCOMMANDS:
            return f"{words[0]} *"
        if len(words) > 1 and _SUBCOMMAND.fullmatch(words[1]):
            return f"{words[0]} {words[1]} *"
    exact = command.strip()
    wild = exact == "*" or exact.endswith(" *")
    return exact if exact.isprintable() and 0 < len(exact) <= MAX_PATTERN_CHARS and not wild else None


def covers(pattern: str, text: str) -> bool:
    """A prefix never covers a command that chains, redirects or substitutes."""
    if pattern == "*":
        return True
    if pattern.endswith(" *"):
        prefix = pattern.split()[:-1]
        return not _COMPOUND.search(text) and re.split(r"[ \t]+", text.strip(" \t"))[: len(prefix)] == prefix
    return pattern == text.strip()


def covers_file(pattern: str, paths: Sequence[str]) -> bool:
    """`paths` are the ways to name one file. A pattern that starts at neither `/` nor `~/` starts at `./`."""
    if pattern == "*":
        return True
    start = next((each for each in ("/", "~/") if pattern.startswith(each)), "./")
    rest = posixpath.normpath(pattern.removeprefix(start) + "*" * pattern.endswith("/"))
    only_stars = re.sub(r"[\[?]", r"[\g<0>]", rest)
    return any(fnmatch.fnmatchcase(path, start + only_stars) for path in paths)
