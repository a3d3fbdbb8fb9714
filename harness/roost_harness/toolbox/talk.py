"""The tools that talk: to the user, through the to-do list and questions, and to task agents."""

from typing import Annotated

from msgspec import Meta, field

from roost_harness.toolbox.tool import CallContext, Result, Tool
from roost_vm.link.messages.agent import AnyConsultation, CollectTask, MessageTask, Question, StartTask
from roost_vm.link.messages.agent_events import Name, Sentence, Todo, TodosChanged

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
    so `prompt` must hold all it needs. Returns its id."""

    tool_name = "task_start"
    main_only = True

    title: Name
    prompt: Text

    async def run(self, context: CallContext) -> Result:
        return await _outcome(context, StartTask(context.key, context.call_id, self.title, self.prompt))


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
    return Result(ruling.text, "ok" if ruling.state == "granted" else "error")
