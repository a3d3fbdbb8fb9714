"""Coarsening a timeline, in a real repository, with a scripted summariser."""

import itertools
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from roost_harness.memory import coarsening
from roost_harness.memory.check import problems
from roost_harness.memory.filing import file_turn
from roost_harness.memory.forgetting import forget, is_forgotten
from roost_harness.memory.notebook import Notebook
from roost_harness.memory.periods import open_periods, period_of
from roost_harness.memory.repository import Repository
from roost_vm.link.messages.agent_workspace import RecordTurn
from roost_vm.link.messages.memory import MAX_SUMMARY_INPUT_CHARS, Deleted, Summary
from tests.support.clients.memory import git

KOLKATA = ZoneInfo("Asia/Kolkata")
SEQS = itertools.count(1)


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path)
    with repository.locked():
        git(tmp_path, "config", "core.fsync", "none")
        yield repository


def local(text):
    return datetime.fromisoformat(text).replace(tzinfo=KOLKATA)


def record(repository, when, text, conversation="c1"):
    file_turn(Notebook(repository.root), RecordTurn(conversation, "Plans", next(SEQS), local(when).timestamp(), text))
    repository.commit("Turn")


def coarsen(repository, when):
    """The summariser keeps each word that starts with `fact`."""
    jobs = []
    while job := coarsening.next_job(repository, local(when), KOLKATA):
        facts = " ".join(word for word in job.text.split() if word.startswith("fact"))
        coarsening.apply(repository, Summary(job.level, job.period, job.sources, facts))
        jobs.append(job)
    return jobs


def timeline(repository):
    return {note.path[9:-3]: note.body.strip() for note in Notebook(repository.root).notes("timeline/")}


def test_periods_follow_the_users_clock_and_iso_weeks():
    assert period_of("hourly", "2026-03-01T183100Z-chat", KOLKATA) == "2026-03-02T00"
    assert period_of("weekly", "2027-01-01", KOLKATA) == "2026-W53"
    assert period_of("monthly", "2026-W53", KOLKATA) == "2026-12"
    assert period_of("daily", "my-own-notes", KOLKATA) is None
    new_york = ZoneInfo("America/New_York")
    second_half_past_one = datetime(2026, 11, 1, 1, 30, fold=1, tzinfo=new_york)
    assert open_periods(second_half_past_one, new_york)["hourly"] == "2026-11-01T01"


def test_only_finished_periods_are_summarised_and_a_second_run_does_nothing(repository):
    record(repository, "2026-03-02T09:10", "fact1")
    record(repository, "2026-03-02T09:50", "fact2")
    record(repository, "2026-03-02T10:05", "fact3")
    assert coarsen(repository, "2026-03-02T10:06") == []
    assert [job.period for job in coarsen(repository, "2026-03-02T10:30")] == ["2026-03-02T09"]
    assert timeline(repository)["hourly/2026-03-02T09"] == "fact1 fact2"
    assert len(timeline(repository)) == 2
    head = repository.commit_id()
    assert coarsen(repository, "2026-03-02T10:31") == []
    assert repository.commit_id() == head


def test_a_long_sleep_is_caught_up_and_a_late_turn_joins_its_month(repository):
    for number, when in enumerate(["03-02T09:10", "03-02T23:59", "03-03T00:01", "03-20T12:00", "03-31T08:00"]):
        record(repository, f"2026-{when}", f"fact{number}")
    coarsen(repository, "2026-04-08T12:00")
    assert timeline(repository) == {"monthly/2026-03": "fact0 fact1 fact2 fact3", "weekly/2026-W14": "fact4"}
    record(repository, "2026-03-10T12:00", "fact-late")
    coarsen(repository, "2026-04-08T13:00")
    assert timeline(repository)["monthly/2026-03"] == "fact0 fact1 fact2 fact3 fact-late"
    notebook = Notebook(repository.root)
    assert notebook.resolve("2026-03-02") == "timeline/monthly/2026-03.md"
    assert list(problems(notebook)) == []


@pytest.mark.parametrize("commits_before_crash", [0, 1])
def test_a_crash_loses_no_source_and_costs_no_second_summary(repository, monkeypatch, commits_before_crash):
    record(repository, "2026-03-02T09:10", "fact1")
    commit, left = repository.commit, iter(range(commits_before_crash))

    def crashing(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        commit(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(repository, "commit", crashing)
        coarsen(repository, "2026-03-02T11:00")
    committed = git(repository.root, "ls-tree", "-r", "--name-only", "HEAD", "timeline")
    assert "timeline/raw/" in committed
    assert any(name.startswith("raw/") for name in timeline(repository)) or "timeline/hourly/" in committed
    assert coarsen(repository, "2026-03-02T11:00") == []
    assert timeline(repository) == {"hourly/2026-03-02T09": "fact1"}


def test_a_source_edited_while_the_model_wrote_is_kept(repository):
    record(repository, "2026-03-02T09:10", "fact1")
    record(repository, "2026-03-02T09:20", "fact2")
    job = coarsening.next_job(repository, local("2026-03-02T11:00"), KOLKATA)
    edited = max((repository.root / "timeline/raw").iterdir())
    edited.write_text(edited.read_text() + "fact-edit")
    coarsening.apply(repository, Summary(job.level, job.period, job.sources, "fact1 fact2"))
    assert edited.exists()
    coarsen(repository, "2026-03-02T11:00")
    assert "fact-edit" in timeline(repository)["hourly/2026-03-02T09"]


def test_a_busy_hour_is_summarised_in_several_requests(repository):
    for number in range(5):
        record(repository, f"2026-03-02T09:1{number}", f"fact{number} {'x' * 90_000}")
    jobs = coarsen(repository, "2026-03-02T11:00")
    assert len(jobs) > 1
    assert max(len(job.text) for job in jobs) <= MAX_SUMMARY_INPUT_CHARS
    assert timeline(repository) == {"hourly/2026-03-02T09": "fact0 fact1 fact2 fact3 fact4"}


def test_a_turn_that_comes_twice_is_filed_once_even_after_its_thread_was_promoted(repository):
    turn = RecordTurn("c1", "Plans", 7, 1_800_000_000, "Hello")
    file_turn(Notebook(repository.root), turn)
    Notebook(repository.root).promote("comms/chat/chat-c1.md")
    file_turn(Notebook(repository.root), turn)
    assert [note.text.count("Hello") for note in Notebook(repository.root).notes()] == [1, 1]


def test_a_conversation_that_is_made_again_under_its_id_loses_no_turn(repository):
    for ended_at, text in ((1000, "The build failed."), (2000, "The build passed.")):
        file_turn(Notebook(repository.root), RecordTurn("webhook", "Webhook", 6, ended_at, text))
    thread = (repository.root / "comms/chat/chat-webhook.md").read_text()
    assert "The build failed." in thread
    assert "The build passed." in thread


def test_a_deleted_conversation_leaves_the_summaries_and_the_others_stay(repository):
    record(repository, "2026-03-02T09:10", "fact1")
    record(repository, "2026-03-02T09:20", "fact-secret", "gone")
    record(repository, "2026-03-02T15:00", "fact2")
    record(repository, "2026-03-20T12:00", "fact3")
    coarsen(repository, "2026-04-20T12:00")
    record(repository, "2026-04-20T12:10", "fact-new", "gone")  # Made again under the same id.
    deleted = Deleted("gone", local("2026-03-01T00:00").timestamp(), local("2026-04-20T12:05").timestamp())
    for _ in range(2):
        forget(repository, [deleted])
        assert [note.path for note in Notebook(repository.root).notes() if "secret" in note.text] == []
    assert len(coarsen(repository, "2026-04-20T12:20")) == 3
    assert sorted(timeline(repository)["monthly/2026-03"].split()) == ["fact1", "fact2", "fact3"]
    assert "fact-new" in Notebook(repository.root).note("comms/chat/chat-gone.md").text
    late = [RecordTurn("gone", "Plans", 1, deleted.deleted_at + after, "") for after in (-1, 1)]
    assert [is_forgotten(repository, turn) for turn in late] == [True, False]


def test_a_summary_that_was_being_written_does_not_bring_a_deleted_conversation_back(repository):
    record(repository, "2026-03-02T09:10", "fact1")
    record(repository, "2026-03-02T09:20", "fact-secret", "gone")
    job = coarsening.next_job(repository, local("2026-03-02T11:00"), KOLKATA)
    forget(repository, [Deleted("gone", 0, local("2026-03-02T11:00").timestamp())])
    coarsening.apply(repository, Summary(job.level, job.period, job.sources, "fact1 fact-secret"))
    coarsen(repository, "2026-03-02T11:00")
    assert timeline(repository) == {"hourly/2026-03-02T09": "fact1"}
