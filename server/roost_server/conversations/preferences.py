"""A user's choices for their agent, over the operator's settings."""

import msgspec
from sqlalchemy import select
from sqlalchemy.orm import Session

from roost_harness.models import MODELS
from roost_server.conversations import roster
from roost_server.conversations.settings import AgentSettings
from roost_server.conversations.shapes import AgentPreferences, PreferencesChange
from roost_server.conversations.tables import AgentRow, ConversationRow
from roost_server.http.versions import require_version, version_of
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link.messages.agent_events import Mode


def agent_row(session: Session, user_id: str) -> AgentRow:
    """The user's row, to change."""
    if not (row := session.get(AgentRow, user_id)):
        session.add(row := AgentRow(user_id=user_id))
    return row


def default_mode(session: Session, user_id: str) -> Mode:
    return session.scalar(select(AgentRow.mode).filter_by(user_id=user_id)) or "auto"


def read(session: Session, user_id: str, settings: AgentSettings) -> AgentPreferences:
    row = session.get(AgentRow, user_id) or AgentRow(user_id=user_id)
    chosen = AgentPreferences(
        placement=row.placement or settings.agent_placement,
        agent=row.agent,
        mode=default_mode(session, user_id),
        model=row.model or settings.model,
        max_steps=min(row.max_steps or settings.agent_max_steps, settings.agent_max_steps),
        max_tokens=min(row.max_tokens or settings.agent_max_tokens, settings.agent_max_tokens),
        models=list(dict.fromkeys((settings.model, *MODELS))),
    )
    return msgspec.structs.replace(chosen, version=version_of(chosen))


def check_model(name: str | None) -> None:
    if name and not name.isprintable():
        raise RoostError("A model's name may not have control characters.")


def update(session: Session, user_id: str, settings: AgentSettings, wanted: PreferencesChange) -> AgentPreferences:
    before = read(session, user_id, settings)
    require_version(wanted.version, before.version, "Your agent's settings")
    limits = (
        (wanted.max_steps, settings.agent_max_steps, "steps"),
        (wanted.max_tokens, settings.agent_max_tokens, "tokens"),
    )
    for chosen, most, unit in limits:
        if chosen and chosen > most:
            raise RoostError(f"This server allows at most {most:,} {unit} in a turn.")
    check_model(wanted.model)
    if wanted.agent:
        roster.program_of(session, user_id, wanted.agent)
    if wanted.placement not in (None, before.placement):
        running = select(ConversationRow.key).filter_by(user_id=user_id, parked=False)
        if session.scalar(running.where(ConversationRow.turn_seq.is_not(None))):
            raise ConflictError("The agent cannot move while it works. Wait for it, or stop it.")
    row = agent_row(session, user_id)
    for name, value in msgspec.structs.asdict(wanted).items():
        if value is not None and name != "version":
            setattr(row, name, value)
    session.flush()
    return read(session, user_id, settings)
