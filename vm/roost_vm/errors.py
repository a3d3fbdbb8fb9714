"""The errors that are meant for people."""


class RoostError(Exception):
    """A failure whose message says what failed, why and what to do next.

    Commands print it as one line, the link carries it to the other end, and routes answer with `status`.
    """

    code = "failed"
    status = 400


class NotFoundError(RoostError):
    code = "not_found"
    status = 404


class ForbiddenError(RoostError):
    code = "forbidden"
    status = 403


class UnauthorizedError(RoostError):
    code = "unauthorized"
    status = 401


class ConflictError(RoostError):
    code = "conflict"
    status = 409


class UnsavedError(ConflictError):
    """Going on would lose memory that could not be saved. The caller may ask the user, and insist."""

    code = "memory_unsaved"


class UnmergedError(ConflictError):
    """Going on would lose work in a fork. The caller may ask the user, and insist."""

    code = "work_unmerged"


class NoUndoError(ConflictError):
    """The checkpoint that would undo a change could not be taken. The caller may ask the user, and insist."""

    code = "no_undo"


class TooLargeError(RoostError):
    """Something is over a size limit, which the message names."""

    code = "too_large"
    status = 413


class LimitError(RoostError):
    """There are too many of something, or they come too fast. The message names the limit."""

    code = "limit"
    status = 429


class UnavailableError(RoostError):
    """A machine or an upstream cannot be reached now; trying again may work."""

    code = "unavailable"
    status = 503


def error_for(code: str, message: str) -> RoostError:
    """Rebuild an error that crossed the link or the API."""
    kinds = (
        NotFoundError,
        ForbiddenError,
        UnauthorizedError,
        ConflictError,
        UnsavedError,
        UnmergedError,
        NoUndoError,
        TooLargeError,
        LimitError,
        UnavailableError,
    )
    return next((kind for kind in kinds if kind.code == code), RoostError)(message)
