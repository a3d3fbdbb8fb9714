"""The agents that a user can talk to: roost's own, and those that they bring."""

import re

import msgspec
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from roost_server.conversations.known_agents import KNOWN, KnownAgent
from roost_server.conversations.shapes import Agent, NewAgent
from roost_server.conversations.tables import AddedAgentRow, AgentRow, ConversationRow
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError, TooLargeError
from roost_vm.link.messages.agent import AgentProgram
from roost_vm.link.messages.agent_events import OWN_AGENT

MAX_ADDED = 50
MAX_COMMAND_BYTES = 8192


def program_of(session: Session, user_id: str, name: str) -> AgentProgram | None:
    """None is roost's own agent. Raises `NotFoundError` for a name that the user has no agent by."""
    if name == OWN_AGENT:
        return None
    row = _added(session, user_id, name)
    return AgentProgram(_title(row), row.command, asking_mode=row.asking_mode)


def listed(session: Session, user_id: str) -> list[Agent]:
    default = session.scalar(select(AgentRow.agent).filter_by(user_id=user_id)) or OWN_AGENT
    rows = session.scalars(select(AddedAgentRow).filter_by(user_id=user_id).order_by(AddedAgentRow.name))
    own = Agent(OWN_AGENT, "roost", [], added=False, default=default == OWN_AGENT)
    return [own, *(Agent(row.name, _title(row), row.command, added=True, default=default == row.name) for row in rows)]


def add(session: Session, user_id: str, new: NewAgent) -> Agent:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", new.name):
        raise RoostError("An agent's name is up to 40 small letters, digits, `-` and `_`, such as my-agent.")
    agents = listed(session, user_id)
    if any(each.name == new.name for each in agents):
        raise ConflictError(f"You have an agent named {new.name} already. Choose another name, or remove that one.")
    if sum(each.added for each in agents) >= MAX_ADDED:
        raise LimitError(f"The limit of {MAX_ADDED} added agents is reached. Remove one.")
    if not new.command[0].strip() or "\0" in "".join([*new.command, new.asking_mode]):
        raise RoostError("An agent's command must start with a program, and cannot have a NUL in it.")
    if len(msgspec.json.encode(new.command)) > MAX_COMMAND_BYTES:
        raise TooLargeError(f"The command is over the limit of {MAX_COMMAND_BYTES // 1024} KiB. Put it in a script.")
    session.add(AddedAgentRow(user_id=user_id, name=new.name, command=new.command, asking_mode=new.asking_mode))
    return Agent(new.name, new.name, new.command, added=True, default=False)


def known(session: Session, user_id: str, name: str) -> KnownAgent | None:
    """If the user's agent of that name is one that roost installed."""
    row = session.get(AddedAgentRow, (user_id, name))
    return KNOWN.get(name) if row and not row.command else None


def require_free(session: Session, user_id: str, name: str) -> None:
    """Raise if the user has given a known agent's name to a command of their own."""
    if (row := session.get(AddedAgentRow, (user_id, name))) and row.command:
        raise ConflictError(f"You have added a command of your own as {name}. Run `roost agent remove {name}` first.")


def add_known(session: Session, user_id: str, name: str) -> None:
    require_free(session, user_id, name)
    session.merge(AddedAgentRow(user_id=user_id, name=name, command=[]))


def remove(session: Session, user_id: str, name: str) -> None:
    """Its conversations stay, and go on once an agent has that name again or they are given another."""
    if name == OWN_AGENT:
        raise RoostError("roost's own agent cannot be removed.")
    row = _added(session, user_id, name)
    its_own = select(ConversationRow.title).filter_by(user_id=user_id, agent=name)
    if (title := session.scalar(its_own.where(ConversationRow.turn_seq.is_not(None)))) is not None:
        raise ConflictError(f"{name} is at work in the conversation {title!r}. Wait for it, or stop it.")
    session.delete(row)
    session.execute(update(AgentRow).filter_by(user_id=user_id, agent=name).values(agent=OWN_AGENT))


def _title(row: AddedAgentRow) -> str:
    return KNOWN[row.name].title if row.name in KNOWN and not row.command else row.name


def _added(session: Session, user_id: str, name: str) -> AddedAgentRow:
    if not (name.isprintable() and (row := session.get(AddedAgentRow, (user_id, name)))):
        if name in KNOWN:
            raise NotFoundError(f"{KNOWN[name].title} is not installed. Run `roost agent install {name}`.")
        names = ", ".join(each.name for each in listed(session, user_id))
        raise NotFoundError(f"You have no agent named {name[:64]!r}. Add it, or choose one of these: {names}.")
    return row
