"""The bodies and answers of the routes of schedules and the webhook."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from roost_server.conversations.shapes import Body
from roost_vm.link.messages.agent_events import OWN_AGENT, Mode, Name, Repository, TurnOutcome


class NewSchedule(Body, frozen=True):
    when: Name
    text: str
    conversation_id: str | None = None
    mode: Mode | None = None
    agent: Name | None = None
    repository: Repository | None = None
    machine: Name | None = None
    """By default that of its conversation, or else the primary one."""


class ScheduleChange(Body, frozen=True):
    when: Name | None = None
    text: str | None = None
    paused: bool | None = None
    mode: Mode | None = None
    agent: Name | None = None
    repository: Repository | UnsetType | None = UNSET
    """Another one, or null for none, moves the schedule to a new conversation."""


class ScheduleResult(Struct, frozen=True):
    state: TurnOutcome | Literal["working", "waiting", "not_sent"]
    at: float
    """When it ended, or else when it was sent."""
    summary: str = ""
    """The start of the answer, or what went wrong."""


class Schedule(Struct, frozen=True):
    id: str
    when: str
    text: str
    conversation_id: str | None
    paused: bool
    time_zone: str
    next_at: float | None
    last_at: float | None
    mode: Mode = "ask"
    upcoming: list[float] = []
    """The next few times, from `next_at` on."""
    agent: str = OWN_AGENT
    repository: Repository | None = None
    last_result: ScheduleResult | None = None
    machine_id: str | None = None
    """None is the primary machine."""


class Webhook(Struct, frozen=True):
    enabled: bool
    url: str
    token: str | None = None
    mode: Mode = "ask"
    agent: str = OWN_AGENT
    machine_id: str | None = None
    """None is the primary machine."""


class WebhookChange(Body, frozen=True):
    mode: Mode | None = None
    agent: Name | None = None
    machine: Name | None = None
