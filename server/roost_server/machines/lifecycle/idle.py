"""Decides when an awake machine should sleep. Times are seconds on one steady clock."""

import enum
from collections import Counter

BUSY_CORES = 0.2
"""Programs that use this much of one core between two samples count as work, such as a build."""
MAX_SAMPLE_SECONDS = 20
JOB = "a job of the agent's"


class Verdict(enum.Enum):
    STAY = enum.auto()
    IDLE = enum.auto()
    CEILING = enum.auto()


class Activity:
    def __init__(self, now: float) -> None:
        self.holds: Counter[str] = Counter()
        self.keep_awake = False
        self._active_at = self._asked_at = now
        self._worked_at = float("-inf")
        self._sample: tuple[float, float] | None = None

    def touch(self, now: float) -> None:
        self._active_at = now

    def asked(self, now: float) -> None:
        """Something from outside wanted the machine. Only this restarts the ceiling, so a guest cannot."""
        self._active_at = self._asked_at = now

    def woke(self, now: float) -> None:
        self.asked(now)
        self._sample = None

    def hold(self, reason: str) -> None:
        self.holds[reason] += 1

    def release(self, reason: str, now: float) -> None:
        self.holds -= Counter([reason])
        self.touch(now)

    def sample(self, cpu_seconds: float, now: float) -> None:
        """Take the guest's running total of CPU time."""
        if self._sample and cpu_seconds - self._sample[0] > BUSY_CORES * (now - self._sample[1]):
            self.worked(now)
        self._sample = (cpu_seconds, now)

    def worked(self, moment: float) -> None:
        """The machine's own programs were at work then."""
        self._worked_at = max(self._worked_at, moment)
        self._active_at = max(self._active_at, moment)

    def is_working(self, now: float, idle_seconds: float) -> bool:
        """Whether its programs alone would keep the machine awake."""
        return JOB in self.holds or now - self._worked_at < idle_seconds

    def idle_for(self, now: float) -> float:
        return 0 if self.holds or self.keep_awake else now - self._active_at

    def verdict(self, now: float, idle_seconds: float, ceiling_seconds: float) -> Verdict:
        if self.idle_for(now) >= idle_seconds:
            return Verdict.IDLE
        # An idle time that is longer than the ceiling was chosen for this user, and stands.
        return Verdict.CEILING if now - self._asked_at >= max(ceiling_seconds, idle_seconds) else Verdict.STAY

    def next_look(self, now: float, idle_seconds: float) -> float:
        """How long to wait before the next sample and verdict."""
        interval = min(idle_seconds / 2, MAX_SAMPLE_SECONDS)
        return max(min(interval, idle_seconds - self.idle_for(now)), interval / 4)
