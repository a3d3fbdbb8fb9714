"""Undoing a change to the memory, and restoring a note."""

import pytest

from roost_harness.memory.filing import file_turn
from roost_harness.memory.notebook import Notebook
from roost_harness.memory.queries import answer
from roost_harness.memory.repository import Repository
from roost_vm.errors import ConflictError
from roost_vm.link.messages.agent_workspace import RecordTurn
from roost_vm.link.messages.memory import Revert
from tests.support.clients.memory import git, write_note

TEA = "knowledge/facts/tea.md"


@pytest.fixture
def repository(tmp_path):
    with (repository := Repository(tmp_path / "memory")).locked():
        yield repository


def turn(repository, seq, tea=None):
    if tea:
        write_note(repository.root, TEA, tea)
    file_turn(Notebook(repository.root), RecordTurn("abc", "Tea", seq, 1e9 + seq, f"Turn number {seq}"))
    repository.commit("Turn in Tea")
    return repository.commit_id()


@pytest.mark.parametrize("thread_is_kept", [True, False])
def test_a_turn_is_undone_after_later_ones_that_left_its_notes_alone(repository, thread_is_kept):
    turn(repository, 1, "Green.")
    second = turn(repository, 2, "Black.")
    turn(repository, 3)
    if not thread_is_kept:
        (repository.root / "comms/chat/chat-abc.md").unlink()
    answer(repository, Revert(second, None, "ada"))
    assert "Green." in (repository.root / TEA).read_text()
    assert git(repository.root, "show", "--name-only", "--format=").split() == [TEA]
    assert git(repository.root, "status", "--porcelain") == ""


def test_what_cannot_be_taken_back_says_why_and_changes_nothing(repository):
    first, idle, black = turn(repository, 1, "Green."), turn(repository, 2), turn(repository, 3, "Black.")
    last = turn(repository, 4, "Green.")
    answer(repository, Revert(last, None, "ada"))
    head = repository.commit_id()
    for commit, path, why in [
        (black, TEA, "already as that change left it"),
        (last, None, "nothing to undo"),
        (first, None, f"same lines of {TEA}"),
        (idle, None, "only the record"),
    ]:
        with pytest.raises(ConflictError, match=why):
            answer(repository, Revert(commit, path, "ada"))
        assert (repository.commit_id(), git(repository.root, "status", "--porcelain")) == (head, "")
