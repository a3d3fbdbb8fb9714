"""Which file gives a folder's instructions."""

import pytest

from roost_harness.workspace.guidance import find_instructions


def test_claude_md_counts_in_each_folder_that_has_no_agents_md(tmp_path):
    files = {
        ".claude/CLAUDE.md": "Mine.",
        "a/AGENTS.md": "Both.",
        "a/CLAUDE.md": "Left out.",
        "a/b/CLAUDE.md": "Only.",
        "a/b/c/AGENTS.md": "\n",
        "a/b/c/CLAUDE.md": "Beside an empty one.",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = find_instructions(tmp_path, tmp_path / "a/b/c")
    assert [each.text for each in found] == ["Mine.", "Both.", "Only.", "Beside an empty one."]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_is_read_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "CLAUDE.md").write_text("Say café.\nUse tabs.\n", encoding, newline="\r\n")
    assert [each.text for each in find_instructions(tmp_path, tmp_path)] == ["Say café.\nUse tabs."]
