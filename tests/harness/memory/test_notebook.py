"""The `memory` command on a folder of notes, and the context made from one."""

import sys
import unicodedata

import pytest

from roost_harness.memory.__main__ import main
from roost_harness.memory.context import CHARS_PER_TOKEN, context
from roost_harness.memory.layout import README
from roost_harness.memory.notebook import Notebook
from tests.support.clients.memory import write_note


@pytest.fixture
def memory(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["memory", "--vault", str(tmp_path), *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        failure = ended.value.code if isinstance(ended.value.code, str) else ""
        return (capsys.readouterr().out + failure).replace(f"{tmp_path}/", "").splitlines()

    (tmp_path / "README.md").write_text(README)
    return run


def test_a_link_finds_the_file_then_the_index_then_an_alias(memory, tmp_path):
    write_note(tmp_path, "entities/people/other.md", aliases=["ada"])
    assert memory("resolve", "ada") == ["entities/people/other.md"]
    write_note(tmp_path, "entities/people/ada/index.md")
    assert memory("resolve", "[[ada#Youth|her]]") == ["entities/people/ada/index.md"]
    write_note(tmp_path, "knowledge/facts/ada.md")
    assert memory("resolve", "ada") == ["knowledge/facts/ada.md"]
    assert memory("resolve", "people/ada") == ["entities/people/ada/index.md"]
    assert "No note has the id" in memory("resolve", "nobody")[0]


@pytest.mark.parametrize(
    "typed", ["zoë-müller", "Zoe Muller", "ZOË_MÜLLER.md", unicodedata.normalize("NFD", "Zoë Müller")]
)
def test_case_accents_and_spacing_do_not_matter(memory, tmp_path, typed):
    write_note(tmp_path, "entities/people/Zoë Müller.MD", id="zoe-muller")
    write_note(tmp_path, "knowledge/facts/a.md", f"| [[{typed}\\|Zoë]] |")
    assert memory("backlinks", typed) == ["knowledge/facts/a.md"]
    assert memory("check") == ["3 notes, no problems."]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_note_reads_the_same_however_it_was_saved(memory, tmp_path, encoding, newline):
    lines = ["", "--- ", "ID: café", "Type: fact", "aliases: Bistro, no", "---", "The café opens at nine. [[README]]"]
    (tmp_path / "café.md").write_bytes(newline.join(lines).encode(encoding))
    assert memory("search", "CAFE", "nine") == ["café.md:7: The café opens at nine. [[README]]"]
    assert memory("resolve", "no") == ["café.md"]
    assert memory("check") == ["2 notes, no problems."]


def test_check_names_each_problem_and_ignores_code_and_transcripts(memory, tmp_path):
    write_note(tmp_path, "knowledge/facts/a.md", "[[gone|x]] `[[ -f x ]]`\n```\n[[code]]\n```\n[[plain]]")
    write_note(tmp_path, "knowledge/facts/b.md", id="A")
    write_note(tmp_path, "workstreams/active/w/index.md", status="someday")
    write_note(tmp_path, "workstreams/completed/done.md", status="Completed")
    write_note(tmp_path, "comms/chat/c.md", "[[said]]")
    (tmp_path / "plain.md").write_text("No front matter.")
    (tmp_path / "torn.md").write_text("---\nid: torn\n")
    (tmp_path / "typo.md").write_text("---\nid: [typo\n---\n")
    (tmp_path / "thin.md").write_text("---\nid: thin\n---\n")
    assert [line.split(" (")[0] for line in memory("check")] == [
        "knowledge/facts/a.md: the link [[gone]] leads nowhere",
        "knowledge/facts/b.md: its id is A, and its file's name says b",
        "knowledge/facts/b.md: its id A is also the id of knowledge/facts/a.md",
        "plain.md: it has no front matter",
        "thin.md: its front matter lacks type, aliases",
        "torn.md: its front matter has no closing `---` line",
        "typo.md: its front matter is not valid YAML",
        "workstreams/active/w/index.md: its status is someday, and its folder says active",
    ]


def test_search_puts_notes_before_transcripts(memory, tmp_path):
    write_note(tmp_path, "comms/chat/c.md", "tea tea tea")
    write_note(tmp_path, "knowledge/facts/drinks.md", "Likes green tea.")
    write_note(tmp_path, "knowledge/preferences/tea.md", "Strong.")
    found = [line.partition(":")[0] for line in memory("search", "tea")]
    assert found == ["knowledge/preferences/tea.md", "knowledge/facts/drinks.md", "comms/chat/c.md"]
    assert memory("search", "tea", "oolong") == []


def test_promoting_keeps_links_and_overwrites_nothing(memory, tmp_path):
    write_note(tmp_path, "entities/projects/roost.md", "long")
    write_note(tmp_path, "knowledge/facts/a.md", "[[roost]]")
    assert memory("promote", "roost") == memory("promote", "roost") == ["entities/projects/roost/index.md"]
    assert memory("check") == ["3 notes, no problems."]
    write_note(tmp_path, "entities/projects/roost.md", "another")
    assert "is taken" in memory("promote", "roost")[0]
    assert "long" in (tmp_path / "entities/projects/roost/index.md").read_text()


@pytest.mark.parametrize("tokens", [200, 1000, 6000])
def test_the_context_keeps_to_its_budget(memory, tmp_path, tokens):
    write_note(tmp_path, "knowledge/preferences/tone.md", "Be brief.")
    write_note(tmp_path, "workstreams/active/move.md", "Moving to Porto.", status="active")
    write_note(tmp_path, "workstreams/someday/sail.md", "Sailing.", status="someday")
    write_note(tmp_path, "entities/people/grace.md", "Sister.")
    for number in range(100):
        write_note(tmp_path, f"knowledge/facts/f{number}.md", "é" * 500)
    text = context(Notebook(tmp_path), tokens)
    assert text.startswith("# Memory")
    assert len(text.encode()) <= tokens * CHARS_PER_TOKEN
    assert "Sailing" not in text
    assert all(part in text for part in ("Be brief.", "Porto", "grace")) is (tokens >= 1000)


def test_links_lead_by_partial_and_relative_paths_to_notes_and_other_files(memory, tmp_path):
    links = ["Tax Form.pdf#page=2", "files/tax form.PDF", "../files/Tax Form.pdf", "/knowledge/files/Tax Form.pdf"]
    links += ["./b", "../../entities/ada.md", "../gone/Tax Form.pdf", "./ada", "../../../outside.pdf"]
    write_note(tmp_path, "knowledge/facts/a.md", " ".join(f"![[{link}]]" for link in links))
    write_note(tmp_path, "knowledge/facts/b.md")
    write_note(tmp_path, "entities/ada.md")
    (tmp_path / "knowledge/files").mkdir()
    (tmp_path / "knowledge/files/Tax Form.pdf").write_bytes(b"%PDF")
    assert memory("check") == [f"knowledge/facts/a.md: the link [[{link}]] leads nowhere" for link in links[-3:]]
    assert memory("resolve", "files/Tax Form.pdf") == ["knowledge/files/Tax Form.pdf"]
    assert memory("backlinks", "ada") == memory("backlinks", "Tax Form.pdf") == ["knowledge/facts/a.md"]
    assert "not a note" in memory("promote", "Tax Form.pdf")[0]


def test_of_two_notes_with_one_name_a_link_means_the_one_beside_it(memory, tmp_path):
    for folder in ("one", "two"):
        write_note(tmp_path, f"{folder}/plan.md")
        write_note(tmp_path, f"{folder}/log.md", "[[plan]]")
    assert memory("backlinks", "two/plan") == ["two/log.md"]
