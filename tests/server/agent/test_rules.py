"""The patterns of "always allow" rules."""

import pytest

from roost_server.conversations.rules import covers, covers_file, suggest


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        ("git status -sb", "git status *"),
        ("pytest -q tests", "pytest *"),
        ("git -c core.pager=evil log", "git -c core.pager=evil log"),
        ("sudo apt-get update", "sudo apt-get update"),
        ("/usr/bin/python3 x.py", "/usr/bin/python3 x.py"),
        ("A=1 make", "A=1 make"),
        ("make && make test", "make && make test"),
        ("rm *", None),
        ("ls\nrm x", None),
    ],
)
def test_what_is_offered_covers_the_command(command, pattern):
    assert suggest(command) == pattern
    assert pattern is None or covers(pattern, command)


@pytest.mark.parametrize(
    "command",
    [
        "git statusx",
        "git push",
        "git status; x",
        "git status && x",
        "git status $(x)",
        "git status > f",
        "git status\nx",
    ],
)
def test_a_prefix_covers_nothing_more(command):
    assert not covers("git status *", command)


def test_a_path_is_matched_from_where_it_starts_and_only_a_star_is_special():
    paths = ["/home/user/app/src/[id].ts", "~/app/src/[id].ts", "./src/[id].ts"]
    covering = ["*", "src/[id].ts", "./src//[id].ts", "src/", "*.ts", "~/app/*", "/home/user/*"]
    others = ["[id].ts", "src/[id].t?", "src", "~/src/*", "/src/*", "app/*"]
    assert [pattern for pattern in covering + others if covers_file(pattern, paths)] == covering
    assert not covers_file("*.ts", ["/etc/a.ts"])
