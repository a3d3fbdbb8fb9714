"""One machine's state machine, with no I/O: it takes orders and outcomes, and says which step comes next.

    off → waking → awake → sleeping → asleep → waking        asleep → off        any step → failed

Orders are carried out in turn and one step runs at a time, so a machine never has two processes.
"""

import enum
from collections import deque
from dataclasses import dataclass


class State(enum.StrEnum):
    OFF = "off"
    WAKING = "waking"
    AWAKE = "awake"
    SLEEPING = "sleeping"
    ASLEEP = "asleep"
    FAILED = "failed"


class Goal(enum.Enum):
    AWAKE = enum.auto()
    ASLEEP = enum.auto()
    """Not running. A machine that is off is not started for this."""
    OFF = enum.auto()


class Has(enum.Enum):
    """What exists of the machine besides its disk."""

    NOTHING = enum.auto()
    SNAPSHOT = enum.auto()
    PROCESS = enum.auto()
    LINK = enum.auto()


class Step(enum.Enum):
    """Apart from `ADMIT`, `WORK` and a postponed `RESUME`, a step that fails leaves no process and no snapshot."""

    ADMIT = enum.auto()
    BOOT = enum.auto()
    RESUME = enum.auto()
    ATTACH = enum.auto()
    SUSPEND = enum.auto()
    SHUT_DOWN = enum.auto()
    DROP = enum.auto()
    WORK = enum.auto()


LEAVES = {
    Step.BOOT: Has.LINK,
    Step.RESUME: Has.LINK,
    Step.ATTACH: Has.LINK,
    Step.SUSPEND: Has.SNAPSHOT,
    Step.SHUT_DOWN: Has.NOTHING,
    Step.DROP: Has.NOTHING,
}
SHOWN_DURING = {
    **dict.fromkeys((Step.ADMIT, Step.BOOT, Step.RESUME, Step.ATTACH), State.WAKING),
    **dict.fromkeys((Step.SUSPEND, Step.SHUT_DOWN), State.SLEEPING),
}
SHOWN_WITH = {Has.NOTHING: State.OFF, Has.SNAPSHOT: State.ASLEEP, Has.PROCESS: State.WAKING, Has.LINK: State.AWAKE}


@dataclass(eq=False)
class Order:
    goal: Goal
    has_work: bool = False
    """Something is to be done with the disk once the goal is reached, before any later order."""
    error: str | None = None


class Lifecycle:
    """After each call the caller runs `advance`, performs the step it returns, and collects `take_finished`."""

    def __init__(self, has: Has) -> None:
        self.has = has
        self.step: Step | None = None
        self.failure: str | None = None
        self.notice: str | None = None
        """Why the user's programs are not as they were left."""
        self.orders: deque[Order] = deque()
        self._admitted = False
        self._finished: list[Order] = []

    @property
    def state(self) -> State:
        if self.step in SHOWN_DURING:
            return SHOWN_DURING[self.step]
        return State.FAILED if self.failure else SHOWN_WITH[self.has]

    def order(self, goal: Goal, has_work: bool = False) -> Order:
        """Queue an order, or return the last one if it asks for the same."""
        if not self.orders or has_work or self.orders[-1].has_work or self.orders[-1].goal is not goal:
            self.orders.append(Order(goal, has_work))
        return self.orders[-1]

    def link_lost(self) -> None:
        """The link ended unasked. Attaching again either mends that or finds out that the process has gone."""
        if self.has is Has.LINK and self.step is None:
            self.has = Has.PROCESS

    @property
    def should_defer(self) -> bool:
        """A wake that waits for memory must not hold up orders that need none."""
        return self.step is Step.ADMIT and any(order.goal is not Goal.AWAKE for order in self.orders)

    def advance(self) -> Step | None:
        """Begin the next step, unless one is under way or none is needed."""
        if self.step:
            return None
        if self.has is Has.PROCESS:
            self.step = Step.ATTACH
        while self.orders and not self.step:
            self.step = self._step_toward(self.orders[0])
            if not self.step:
                self._finish()
        if self.step in (Step.ADMIT, Step.WORK):
            self.failure = None
        if self.step in (Step.SUSPEND, Step.SHUT_DOWN):
            self.notice = None
        return self.step

    def _step_toward(self, order: Order) -> Step | None:
        match order.goal, self.has:
            case Goal.AWAKE, Has.NOTHING | Has.SNAPSHOT if not self._admitted:
                return Step.ADMIT
            case Goal.AWAKE, Has.NOTHING:
                return Step.BOOT
            case Goal.AWAKE, Has.SNAPSHOT:
                return Step.RESUME
            case Goal.ASLEEP, Has.LINK:
                return Step.SUSPEND
            case Goal.OFF, Has.LINK:
                return Step.SHUT_DOWN
            case Goal.OFF, Has.SNAPSHOT:
                return Step.DROP
        if order.goal is Goal.OFF:
            self.failure = None
        return Step.WORK if order.has_work else None

    def succeeded(self) -> None:
        step, self.step = self.step, None
        if step is Step.ADMIT:
            self._admitted = True
        elif step is Step.WORK:
            self._finish()
        elif step:
            self.has = LEAVES[step]
            if step is not Step.ATTACH and not self.orders[0].has_work:
                self._finish()

    def deferred(self) -> None:
        """Admission was given up because of `should_defer`: wakes go to the back of the queue."""
        self.step = None
        self.orders = deque(sorted(self.orders, key=lambda order: order.goal is Goal.AWAKE))

    def postponed(self, reason: str) -> None:
        """A resume could not begin, and the snapshot is as good as before. The wake fails, and the programs live."""
        self.step = None
        self._finish(reason)

    def failed(self, reason: str) -> None:
        step, self.step = self.step, None
        if step in LEAVES:
            self.has = Has.NOTHING
        match step:
            case Step.RESUME:  # The order stands, and a cold boot follows.
                self.notice = f"{reason} The machine was started afresh: its files are kept, and its programs ended."
            case Step.SUSPEND:
                self.notice = f"{reason} The machine was turned off: its files are kept, and its programs ended."
            case Step.ATTACH:
                self.failure = self.notice = reason
            case Step.BOOT:
                self.failure = reason
                self._finish(reason)
            case Step.ADMIT | Step.WORK | Step.DROP:
                self._finish(reason)

    def _finish(self, error: str | None = None) -> None:
        order = self.orders.popleft()
        order.error = error
        self._admitted = False
        self._finished.append(order)

    def take_finished(self) -> list[Order]:
        finished, self._finished = self._finished, []
        return finished
