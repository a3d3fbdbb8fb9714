"""The commands and options that a conversation's agent offers, and what the user has chosen among them."""

from collections.abc import Mapping

from msgspec.structs import replace

from roost_server.conversations.log import Change
from roost_server.conversations.tables import ConversationRow
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent_events import AgentOption, Offered


def path(row: ConversationRow) -> str:
    return f"/api/v1/conversations/{row.id}/offered"


def view(change: Change, row: ConversationRow) -> Offered:
    """With the values that the next turn will have."""
    offered = _reported(change, row)
    return replace(offered, options=[replace(each, value=_chosen(row, each) or each.value) for each in offered.options])


def choose(change: Change, row: ConversationRow, wanted: Mapping[str, str]) -> None:
    options = {option.id: option for option in _reported(change, row).options}
    for option_id, value in wanted.items():
        if not (option := options.get(option_id)):
            raise RoostError(f"The agent has no option {option_id!r}. It has: {', '.join(options) or 'none so far'}.")
        if value not in (values := [choice.value for choice in option.choices]) or not value.isprintable():
            raise RoostError(f"{option.name} cannot be {value!r}. Choose one of these: {', '.join(values)}.")
        if option.category == "model":
            row.model = value
        else:
            row.choices = {key: each for key, each in row.choices.items() if key in options} | {option_id: value}
    change.stale.add((row.user_id, path(row)))


def follow_agent(change: Change, row: ConversationRow, now: Offered) -> None:
    """A choice lapses once the agent has left it, as it leaves a mode for planning when the plan is approved."""
    held = {each.id for each in _reported(change, row).options if row.choices.get(each.id) == each.value}
    _forget(change, row, {each.id for each in now.options if each.id in held and each.value != row.choices[each.id]})


def forget_mode(change: Change, row: ConversationRow) -> None:
    """For when more is to need approval, since the agent may never ask in the mode that was chosen for it."""
    if row.choices:
        _forget(change, row, {each.id for each in _reported(change, row).options if each.category == "mode"})


def _forget(change: Change, row: ConversationRow, option_ids: set[str]) -> None:
    row.choices = {key: value for key, value in row.choices.items() if key not in option_ids}
    change.stale.add((row.user_id, path(row)))


def _chosen(row: ConversationRow, option: AgentOption) -> str | None:
    return row.model if option.category == "model" else row.choices.get(option.id)


def _reported(change: Change, row: ConversationRow) -> Offered:
    last = change.read_back(row, row.last_seq + 1, 1, ("offered", "agent_changed"))
    return last[0].event if last and isinstance(last[0].event, Offered) else Offered()
