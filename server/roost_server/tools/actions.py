"""How a namespace and its actions are declared.

class Roll(Options):
    sides: Annotated[int, about("How many sides the die has.", ge=2)] = 6

class Dice:
    '''Dice.'''

    @action()
    async def roll(self, context: Context, options: Roll) -> int:
        '''Roll one.'''

tools.add(namespace("dice", Dice()))
"""

import enum
import inspect
import typing
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from roost_server.tools.context import Context, Role
from roost_vm.errors import RoostError

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])
Json = dict[str, Any]

ACTION_SECONDS = 300


class Options(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The base of an action's options. A field `reply_to` is the option `--reply-to`."""


def about(description: str, **limits: Any) -> msgspec.Meta:
    """An option's help, and limits such as `ge` or `max_length`, for use in `Annotated`."""
    return msgspec.Meta(description=description, **limits)


class Use(enum.Enum):
    EXECUTABLE = "executable"
    DELEGATED = "delegated"
    """This role must have the other one do it."""
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True)
class Traits:
    main: Use = Use.EXECUTABLE
    task: Use = Use.EXECUTABLE
    approval: str | None = None
    asks: bool = False
    background: bool = False
    seconds: float = ACTION_SECONDS

    def use(self, role: Role) -> Use:
        return self.main if role == "main" else self.task


@dataclass(frozen=True)
class Action:
    name: str
    description: str
    """Its first line is the summary."""
    schema: Json
    """JSON Schema of an object with a property for each option."""
    check: Callable[[Json], Any]
    """Turns arguments into what `run` takes, or raises a `RoostError`."""
    run: Callable[[Context, Any], Awaitable[object]]
    traits: Traits = Traits()


@dataclass(frozen=True)
class Namespace:
    name: str
    description: str
    actions: Sequence[Action]
    unavailable: str | None = None
    """Why none of its actions can run now, and what would change that."""


def action(
    *,
    main: Use = Use.EXECUTABLE,
    task: Use = Use.EXECUTABLE,
    approval: str | None = None,
    asks: bool = False,
    background: bool = False,
    seconds: float = ACTION_SECONDS,
) -> Callable[[F], F]:
    """Mark a method as an action. It takes a `Context` and, if it has any, `options` of a subclass of `Options`.

    It returns something to send as JSON, or raises a `RoostError`. Its docstring is its help.

    `approval` is the question that the user must allow before it runs, with options in braces: "Order {item}".
    An action that decides for itself calls `Context.approve`, and sets `asks` so that its help says so.
    With `background`, the command returns an id at once, for `tools async wait`.
    `seconds` limits how long it runs, not counting the wait for an approval.
    """

    def mark(method: F) -> F:
        method.traits = Traits(main, task, approval, asks, background, seconds)  # type: ignore[attr-defined]
        return method

    return mark


def namespace(name: str, holder: object) -> Namespace:
    """The marked methods of `holder`, in the order they were written. Its class's docstring is the help."""
    members = {key: value for kind in reversed(type(holder).__mro__) for key, value in vars(kind).items()}
    marked = [key for key, value in members.items() if isinstance(getattr(value, "traits", None), Traits)]
    return Namespace(name, inspect.getdoc(holder) or "", [_action(key, getattr(holder, key)) for key in marked])


def _action(name: str, method: Any) -> Action:
    kind = typing.get_type_hints(method).get("options")

    def check(arguments: Json) -> object:
        try:
            return msgspec.convert(arguments, kind or Options)
        except msgspec.ValidationError as error:
            raise RoostError(f"{error}.") from None

    async def run(context: Context, options: object) -> object:
        return await (method(context, options) if kind else method(context))

    (reference,), definitions = msgspec.json.schema_components([kind or Options])
    schema = {**definitions[reference["$ref"].rpartition("/")[2]], "$defs": definitions}
    return Action(name.rstrip("_").replace("_", "-"), inspect.getdoc(method) or "", schema, check, run, method.traits)
