"""What an agent says of its session as a whole: its commands, its options, and how full its context is."""

from collections.abc import Sequence

from acp import schema
from msgspec.structs import replace

from roost_harness.text import headline
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent_events import MAX_LISTED, MAX_OPTIONS, AgentOption, Choice

MAX_CHARS = 200
MAX_TOKENS = 1_000_000_000


class Offers:
    def __init__(self) -> None:
        self.context: events.ContextUsed | None = None
        self.modes: AgentOption | None = None
        """From an agent that has modes, but not among its options. They are set by a request of their own."""
        self._options: list[AgentOption] = []
        self._commands: list[events.SlashCommand] = []

    @property
    def options(self) -> list[AgentOption]:
        return [self.modes, *self._options][:MAX_OPTIONS] if self.modes else self._options

    @property
    def event(self) -> events.Offered:
        return events.Offered(self._commands, self.options)

    def of_category(self, category: str) -> AgentOption | None:
        return next((option for option in self.options if option.category == category), None)

    def begin(self, modes: schema.SessionModeState | None, options: Sequence[object] | None) -> None:
        self.set_options(options or [])
        if modes and not self.of_category("mode"):
            choices = _choices([(each.id, each.name, each.description) for each in modes.available_modes])
            self.modes = AgentOption("mode", "Mode", "mode", modes.current_mode_id[:MAX_CHARS], choices)

    def set_options(self, options: Sequence[object]) -> None:
        selects = (each for each in options if isinstance(each, schema.SessionConfigOptionSelect) and _fits(each.id))
        self._options = list(map(_option, selects))[:MAX_OPTIONS]

    def set_mode(self, mode_id: str) -> None:
        value = mode_id[:MAX_CHARS]
        self.modes = self.modes and replace(self.modes, value=value)
        self._options = [replace(each, value=value) if each.category == "mode" else each for each in self._options]

    def hear(self, update: object) -> None:
        match update:
            case schema.AvailableCommandsUpdate(available_commands=commands):
                self._commands = [_command(each) for each in commands[:MAX_LISTED] if _fits(each.name)]
            case schema.CurrentModeUpdate():
                self.set_mode(update.current_mode_id)
            case schema.ConfigOptionUpdate():
                self.set_options(update.config_options)
            case schema.UsageUpdate():
                self.context = events.ContextUsed(min(update.used, MAX_TOKENS), min(update.size, MAX_TOKENS))


def _command(command: schema.AvailableCommand) -> events.SlashCommand:
    hint = command.input.root.hint if command.input else ""
    return events.SlashCommand(command.name, _label(command.description), _label(hint))


def _option(select: schema.SessionConfigOptionSelect) -> AgentOption:
    groups = (each.options if isinstance(each, schema.SessionConfigSelectGroup) else [each] for each in select.options)
    choices = _choices([(each.value, each.name, each.description) for group in groups for each in group])
    category = select.category or (select.id if select.id in ("mode", "model") else "")
    return AgentOption(select.id, _label(select.name), _label(category), select.current_value[:MAX_CHARS], choices)


def _choices(given: list[tuple[str, str, str | None]]) -> list[Choice]:
    return [Choice(value, _label(name), _label(more)) for value, name, more in given[:MAX_LISTED] if _fits(value)]


def _fits(name: str) -> bool:
    return 0 < len(name) <= MAX_CHARS and name.isprintable()


def _label(text: str | None) -> str:
    return headline(text or "", MAX_CHARS)
