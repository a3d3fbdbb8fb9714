"""Calls to E2B: what they share, and their failures as sentences."""

import contextlib
from collections.abc import Iterator

import e2b

from roost_vm.drivers.contract import SnapshotError
from roost_vm.errors import LimitError, RoostError, UnavailableError

CAUSE_CHARACTERS = 300


class SandboxLostError(RoostError):
    pass


class RefusedError(UnavailableError):
    """E2B will refuse the same request again."""


@contextlib.contextmanager
def asking_e2b(to: str) -> Iterator[None]:
    try:
        yield
    except RoostError:
        raise
    except e2b.SandboxNotFoundException:
        raise SandboxLostError("E2B no longer has this machine's sandbox.") from None
    except e2b.GuestUnresponsiveException:
        raise SnapshotError("The sandbox had stopped answering when E2B paused it.") from None
    except e2b.AuthenticationException:
        raise RoostError("E2B has no API key or refused it: set ROOST_E2B_API_KEY to a valid one.") from None
    except e2b.RateLimitException:
        raise LimitError(f"E2B refused to {to} because of your plan's limits: try again later.") from None
    except Exception as error:  # The SDK's errors, and those of its HTTP libraries, have no common base.
        cause = "".join(filter(str.isprintable, str(error) or type(error).__name__))[:CAUSE_CHARACTERS]
        if cause.startswith("400:"):  # The error of a build has its status nowhere else.
            raise RefusedError(f"E2B refused to {to} ({cause}): change the machine's size or settings.") from None
        raise UnavailableError(f"E2B could not {to} ({cause}): try again.") from None
