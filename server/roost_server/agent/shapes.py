"""The bodies and answers of the routes of schedules and the webhook."""

from msgspec import Struct

from roost_server.conversations.shapes import Body
from roost_vm.link.messages.agent_events import OWN_AGENT, Mode, Name


class NewSchedule(Body, frozen=True):
    when: Name
    text: str
    conversation_id: str | None = None
    mode: Mode | None = None
    agent: Name | None = None


class ScheduleChange(Body, frozen=True):
    when: Name | None = None
    text: str | None = None
    paused: bool | None = None
    mode: Mode | None = None
    agent: Name | None = None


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


class Webhook(Struct, frozen=True):
    enabled: bool
    url: str
    token: str | None = None
    mode: Mode = "ask"
    agent: str = OWN_AGENT


class WebhookChange(Body, frozen=True):
    mode: Mode | None = None
    agent: Name | None = None
