"""The tools that talk: to the user, through the to-do list and questions, and to task agents."""

import posixpath
from typing import Annotated

from msgspec import Meta, field

from roost_harness import prompts
from roost_harness.toolbox import worktrees
from roost_harness.toolbox.tool import CallContext, Result, Tool
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent import AnyConsultation, CollectTask, MessageTask, Question, StartTask
from roost_vm.link.messages.agent_events import Name, Sentence, Todo, TodosChanged, Worktree

Text = Annotated[str, Meta(min_length=1, max_length=60_000)]


class TodoList(Tool, frozen=True):
    """Replace your to-do list, which the user sees. Keep one for work of several steps, with one item active."""

    tool_name = "todo"

    items: Annotated[list[Todo], Meta(max_length=100)]

    async def run(self, context: CallContext) -> Result:
        await context.transcript.append(TodosChanged(self.items))
        return Result(f"{sum(item.status == 'done' for item in self.items)} of {len(self.items)} done.")


class Ask(Tool, frozen=True):
    """Ask the user a question and wait for the answer, however long it takes. Offer `options` where you can: a tap
    is easier than typing."""

    tool_name = "ask"
    main_only = True

    question: Sentence
    options: Annotated[list[Name], Meta(max_length=10)] = field(default_factory=list)

    async def run(self, context: CallContext) -> Result:
        return await _outcome(context, Question(context.key, context.call_id, self.question, self.options))


class TaskStart(Tool, frozen=True):
    """Start a task agent, which works in this machine at the same time as you. It sees nothing of this conversation,
    so `prompt` must hold all it needs. Returns its id. In a git repository it gets a worktree and a branch of its own,
    with your uncommitted changes but no ignored files, and task_collect says how to bring its changes back. If its
    work is in a repository that is not your folder, give that one's folder as `repository`. With `worktree` false it
    works in your very files, on your branch, and must not switch that."""

    tool_name = "task_start"
    main_only = True

    title: Name
    prompt: Text
    repository: Sentence = ""
    worktree: bool = True

    async def run(self, context: CallContext) -> Result:
        worktree = await self._make_worktree(context)
        result = await _outcome(context, StartTask(context.key, context.call_id, self.title, self.prompt, worktree))
        if worktree and result.outcome == "ok":
            return Result(f"{result.output} It works in a worktree of its own, {worktree.directory}.")
        if worktree:
            await worktrees.tidy(context, worktree)
        return result

    async def _make_worktree(self, context: CallContext) -> Worktree | None:
        """A task never gets a plain folder that the model chose, since rules for writes can start at its folder."""
        here = context.assignment.directory
        if self.repository and not self.worktree:
            raise RoostError("A task in another `repository` always has a worktree. Leave out one of the two.")
        source = posixpath.join(here, self.repository) if not self.repository.startswith("~") else self.repository
        if not self.worktree or (here == "~" and not self.repository):
            return None
        try:
            worktree = await worktrees.make(context, source)
        except RoostError as error:
            raise RoostError(f"{error}\nNo task was started. With `worktree` false, it shares your files.") from None
        if self.repository and not worktree:
            raise RoostError(f"{self.repository} is not in a project's git repository that has a commit.")
        return worktree


class TaskMessage(Tool, frozen=True):
    """Send a further message to a task agent, whether it is still working or has finished."""

    tool_name = "task_message"
    main_only = True

    id: Name
    text: Text

    async def run(self, context: CallContext) -> Result:
        return await _outcome(context, MessageTask(context.key, context.call_id, self.id, self.text))


class TaskCollect(Tool, frozen=True):
    """Wait until a task agent has finished, and get its report."""

    tool_name = "task_collect"
    main_only = True

    id: Name

    async def run(self, context: CallContext) -> Result:
        return await _outcome(context, CollectTask(context.key, context.call_id, self.id))


async def _outcome(context: CallContext, consultation: AnyConsultation) -> Result:
    ruling = await context.consult(consultation)
    notes = [prompts.tagged(await worktrees.tidy(context, ruling.worktree))] if ruling.worktree else []
    return Result("\n\n".join([ruling.text, *notes]), "ok" if ruling.state == "granted" else "error")
