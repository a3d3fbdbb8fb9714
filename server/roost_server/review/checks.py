"""A commit's checks: the statuses that every forge has, and GitHub's check runs."""

from collections.abc import Awaitable, Callable
from typing import get_args
from urllib.parse import urljoin

from msgspec import Struct

from roost_server.review.forge_api import ForgeApi
from roost_server.review.shapes import Check, CheckState
from roost_vm.errors import RoostError

PAGE_CHECKS = 50
"""The most that Gitea gives by default."""
MAX_PAGES = 10
_STATES: dict[str, CheckState] = {
    "success": "passed",
    "pending": "running",
    "neutral": "skipped",
    "skipped": "skipped",
}
"""Any other word counts as a failure."""


class _Status(Struct):
    context: str
    state: str = ""
    status: str = ""
    """Gitea's name for `state`."""
    description: str | None = None
    target_url: str | None = None


class _Statuses(Struct):
    statuses: list[_Status] | None = None


class _Run(Struct):
    name: str
    status: str
    conclusion: str | None = None
    html_url: str | None = None


class _Runs(Struct):
    check_runs: list[_Run]


async def read_checks(api: ForgeApi, commit_path: str) -> tuple[list[Check], str]:
    """Those that could be read, worst first, and why others could not. A token may be allowed only one kind."""

    async def statuses(page: int) -> list[Check]:
        size = {"per_page" if api.is_github else "limit": PAGE_CHECKS}
        found = await api.get(f"{commit_path}/status", _Statuses, page=page, **size)
        return [
            Check(each.context, _state(each.state or each.status), each.description or "", link(api, each.target_url))
            for each in found.statuses or ()
        ]

    async def runs(page: int) -> list[Check]:
        found = await api.get(f"{commit_path}/check-runs", _Runs, page=page, per_page=PAGE_CHECKS)
        return [_of_run(api, each) for each in found.check_runs]

    checks: list[Check] = []
    problem = ""
    for read_page in (runs, statuses) if api.is_github else (statuses,):
        try:
            await _gather(read_page, checks)
        except RoostError as error:
            problem = f"Some checks could not be read. {error}"
    return sorted(checks, key=lambda each: (get_args(CheckState).index(each.state), each.name)), problem


async def _gather(read_page: Callable[[int], Awaitable[list[Check]]], into: list[Check]) -> None:
    for number in range(1, MAX_PAGES + 1):
        into += (page := await read_page(number))[:PAGE_CHECKS]
        if len(page) < PAGE_CHECKS:
            return
    raise RoostError(f"roost reads the first {MAX_PAGES * PAGE_CHECKS}.")


def _of_run(api: ForgeApi, run: _Run) -> Check:
    word = run.conclusion or run.status
    state = _state(word) if run.status == "completed" else "running"
    return Check(run.name, state, word.replace("_", " ").capitalize(), link(api, run.html_url))


def _state(word: str) -> CheckState:
    return _STATES.get(word, "failed")


def link(api: ForgeApi, given: str | None) -> str:
    """A web address, or nothing. Whoever may post a status chooses it, and Gitea's own are relative."""
    try:
        whole = urljoin(f"https://{api.host}/", given) if given else ""
    except ValueError:
        return ""
    return whole if whole.startswith(("https://", "http://")) else ""
