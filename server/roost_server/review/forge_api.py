"""Finding a repository's forge and token, and making requests of its API from the host."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from roost_harness.repositories import normalize
from roost_server.egress.injection import Secret, secrets_for
from roost_vm.errors import ConflictError, ForbiddenError, NotFoundError, RoostError, UnavailableError
from roost_vm.link.messages.agent_events import Repository

T = TypeVar("T")

MAX_ANSWER_BYTES = 8 << 20
MAX_REASON_CHARS = 300
SUPPORTED = "roost opens pull requests on GitHub, Forgejo and Gitea."
WHERE_TOKENS_GO = "in Settings, under Secrets and git"


@dataclass(frozen=True)
class Hosted:
    """A repository at a forge."""

    host: str
    prefix: str
    """The path below which the forge is served. Usually empty."""
    owner: str
    name: str

    @classmethod
    def at(cls, address: str) -> "Hosted":
        """From a git remote's address, which a guest may have made up."""
        try:
            url = normalize(Repository(address)).url.removesuffix(".git") if ":" in address else ""  # Else a folder.
        except RoostError:
            url = ""
        found = re.fullmatch(r"https://([a-z0-9.-]+)((?:/[\w.~-]+)*)/([\w.-]+)/([\w.-]+)", url, re.ASCII)
        if not found or {".", ".."} & set(url.split("/")):
            raise RoostError(f"The remote is not a repository at a forge on port 443. {SUPPORTED}")
        return cls(*found.groups())

    @property
    def path(self) -> str:
        return f"repos/{self.owner}/{self.name}"


class _Reason(msgspec.Struct):
    message: str = ""
    field: str = ""
    code: str = ""

    def __str__(self) -> str:
        return self.message or (self.field and f"{self.field} is {self.code}")


class _Complaint(msgspec.Struct):
    message: str = ""
    errors: list[_Reason | str] | None = None


class ForgeApi:
    """A token goes only to a host that its secret names."""

    def __init__(self, session: aiohttp.ClientSession, hosted: Hosted, secrets: Sequence[Secret]) -> None:
        self._session = session
        self.host = host = hosted.host
        run_by_github = host == "github.com" or host.endswith(".ghe.com")
        api_host = f"api.{host}" if run_by_github else host
        if not (secret := next((each for each in secrets_for(secrets, api_host) if each.kind != "header"), None)):
            wanted = "a GitHub token" if host == "github.com" else f"a token for {api_host}"
            raise ForbiddenError(f"Pull requests need {wanted}. Set one {WHERE_TOKENS_GO}.")
        self._token = secret.value
        self.is_github = run_by_github or secret.kind == "github"
        version = "" if run_by_github else "/api/v3" if self.is_github else f"{hosted.prefix}/api/v1"
        self._base = f"https://{api_host}{version}"

    async def get(self, path: str, answer: type[T], **query: str | int) -> T:
        return await self._request("GET", path, answer, query, None)

    async def post(self, path: str, answer: type[T], body: Mapping[str, object]) -> T:
        return await self._request("POST", path, answer, {}, body)

    async def _request(self, method: str, path: str, answer: type[T], query: Mapping[str, Any], body: object) -> T:
        url = URL(f"{self._base}/{quote(path, safe='/:')}", encoded=True).with_query(query)
        headers = {"Authorization": f"Bearer {self._token}", "Accept": "application/json", "User-Agent": "roost"}
        try:
            # A renamed repository redirects. aiohttp drops the token if that leads to another origin.
            async with self._session.request(
                method, url, json=body, headers=headers, allow_redirects=not body
            ) as reply:
                content = bytearray()
                async for chunk in reply.content.iter_any():
                    content += chunk
                    if len(content) > MAX_ANSWER_BYTES:
                        raise UnavailableError(f"{self.host} answered with more than {MAX_ANSWER_BYTES >> 20} MiB.")
        except (aiohttp.ClientError, TimeoutError) as error:
            unsure = " Look whether the pull request is there before you try again." if body else ""
            raise UnavailableError(f"{self.host} did not answer ({type(error).__name__}).{unsure}") from None
        try:
            if reply.status >= 300:
                raise self._refusal(reply.status, bytes(content))
            return msgspec.json.decode(content, type=answer)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise RoostError(f"{self.host} answered {reply.status}, and not as a forge's API. {SUPPORTED}") from None

    def _refusal(self, status: int, content: bytes) -> RoostError:
        if status >= 500:
            return UnavailableError(f"{self.host} answered with status {status}. Try again in a moment.")
        complaint = msgspec.json.decode(content, type=_Complaint)
        reason = "; ".join(filter(None, map(str, complaint.errors or ()))) or complaint.message or f"status {status}"
        reason = reason.replace(self._token, "…")[:MAX_REASON_CHARS].rstrip(".")
        match status:
            case 401:
                return ForbiddenError(f"{self.host} refused your token ({reason}). Set a new one {WHERE_TOKENS_GO}.")
            case 403:
                return ForbiddenError(f"{self.host} does not let your token do that: {reason}.")
            case 404:
                return NotFoundError(f"{self.host} did not find that, or hides it from your token: {reason}.")
        return (ConflictError if status == 409 else RoostError)(f"{self.host} refused: {reason}.")
