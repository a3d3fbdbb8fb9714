"""A long thread is kept in parts."""

import re

import pytest

from roost_harness.memory.check import problems
from roost_harness.memory.filing import file_mail, file_turn
from roost_harness.memory.notebook import Notebook
from roost_harness.memory.queries import answer
from roost_harness.memory.repository import Repository
from roost_vm.link.messages.agent_workspace import RecordTurn
from roost_vm.link.messages.memory import Deleted, Forget, Mail, ReadNote
from tests.support.clients.memory import git, write_note

FILLER = "Some words.\n" * 2500
THREAD = "comms/chat/chat-abc.md"


@pytest.fixture
def repository(tmp_path):
    with (repository := Repository(tmp_path / "memory")).locked():
        yield repository


def turn(repository, seq, text=FILLER):
    file_turn(Notebook(repository.root), RecordTurn("abc", "Tea", seq, 1e9 + seq, f"{text}Number {seq}."))


def numbers(repository):
    """Of the turns that the app shows, following the links from the thread's note."""
    note = answer(repository, ReadNote("chat-abc"))
    texts = [*(answer(repository, ReadNote(path)).text for path in note.links.values()), note.text]
    return [int(number) for number in re.findall(r"Number (\d+)", "".join(texts))]


def test_a_long_chat_opens_has_each_turn_once_and_leaves_old_parts_alone(repository):
    for seq in (*range(20), 0, 19):
        turn(repository, seq)
    repository.commit("Turns")
    turn(repository, 20, "é" * 600_000)
    turn(repository, 21)
    assert numbers(repository) == list(range(22))
    assert git(repository.root, "diff", "--name-only").split() == [THREAD]
    assert sum(note.text.count("é") for note in Notebook(repository.root).notes("comms/")) == 600_000
    assert list(problems(Notebook(repository.root))) == []


def test_a_crash_between_a_part_and_the_note_repeats_no_turn(repository):
    for seq in range(3):
        turn(repository, seq)
    before = (repository.root / THREAD).read_text()
    turn(repository, 3)
    assert len(list((repository.root / "comms/chat").iterdir())) == 2
    (repository.root / THREAD).write_text(before)
    turn(repository, 3)
    assert numbers(repository) == [0, 1, 2, 3]


def test_a_long_note_of_the_first_release_opens(repository):
    entries = "".join(f"<!-- turn {seq} at {seq}.000 -->\n## Then\n\n{FILLER}Number {seq}.\n\n" for seq in range(30))
    write_note(repository.root, THREAD, f"# Tea\n\nMy own remark.\n\n{entries}", "chat")
    assert numbers(repository) == list(range(30))
    assert "My own remark." in (repository.root / THREAD).read_text()
    assert git(repository.root, "status", "--porcelain") == ""


def test_a_deleted_conversation_leaves_every_part(repository):
    for seq in range(12):
        turn(repository, seq)
    answer(repository, Forget([Deleted("abc", 1e9, 1e9 + 4)]))
    assert numbers(repository) == list(range(5, 12))
    assert list(problems(Notebook(repository.root))) == []
    answer(repository, Forget([Deleted("abc", 1e9 + 5, 1e9 + 12)]))
    assert Notebook(repository.root).paths == []


def test_a_mail_in_an_old_part_is_not_filed_again(repository):
    for number in (*range(8), 0):
        file_mail(Notebook(repository.root), Mail("thread", str(number), "Tiles", 0, f"{FILLER}Number {number}."))
    texts = [note.text for note in Notebook(repository.root).notes()]
    assert len(texts) > 1
    assert "".join(texts).count("Number 0.") == 1
