"""The list of tools: describing them to the model, and checking its calls."""

import inspect

import msgspec

from roost_harness.toolbox import files, shell, talk, terminals
from roost_harness.toolbox.tool import Tool
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link.messages.agent import Assignment
from roost_vm.link.messages.agent_events import Block

TOOLS: tuple[type[Tool], ...] = (
    shell.Bash,
    shell.Job,
    files.Read,
    files.Write,
    files.Edit,
    files.Search,
    files.Skill,
    terminals.TerminalRead,
    terminals.TerminalType,
    talk.TodoList,
    talk.Ask,
    talk.TaskStart,
    talk.TaskMessage,
    talk.TaskCollect,
)


def offer(assignment: Assignment) -> list[Block]:
    return [_definition(tool) for tool in _tools_of(assignment).values()]


def parse(name: str, arguments: object, assignment: Assignment) -> Tool:
    tools = _tools_of(assignment)
    if name not in tools:
        raise NotFoundError(f"There is no tool named {name!r}. The tools are: {', '.join(tools)}.")
    try:
        return msgspec.convert(arguments, tools[name], strict=False)
    except msgspec.ValidationError as error:
        raise RoostError(f"The input of {name} is not valid: {error}.") from None


def _tools_of(assignment: Assignment) -> dict[str, type[Tool]]:
    return {tool.tool_name: tool for tool in TOOLS if assignment.role == "main" or not tool.main_only}


def _definition(tool: type[Tool]) -> Block:
    _, parts = msgspec.json.schema_components([tool])
    schema = parts.pop(tool.__name__)
    del schema["title"], schema["description"]
    description = " ".join(inspect.cleandoc(tool.__doc__ or "").split())
    return {
        "name": tool.tool_name,
        "description": description,
        "input_schema": schema | ({"$defs": parts} if parts else {}),
    }
