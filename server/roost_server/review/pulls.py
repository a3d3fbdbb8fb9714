"""Finding and opening a branch's pull request, on GitHub and on Gitea or Forgejo, whose API follows GitHub's."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import aiohttp
from msgspec import Meta, Struct

from roost_server.egress.injection import Secret
from roost_server.review.checks import link, read_checks
from roost_server.review.forge_api import ForgeApi, Hosted
from roost_server.review.shapes import ForgeView, NewPullRequest, PullRequest
from roost_vm.errors import ConflictError, NotFoundError, RoostError

PAGE_PULLS = 50
GITEA_DRAFT = "WIP: "


class _Named(Struct):
    full_name: Annotated[str, Meta(pattern=r"^[\w.-]+/[\w.-]+\Z")]


class _Repository(_Named):
    default_branch: str


class _Side(Struct):
    ref: str
    label: str
    sha: str
    repo: _Named | None = None


class _Pull(Struct):
    number: int
    title: str
    html_url: str
    state: str
    head: _Side
    base: _Side
    draft: bool = False
    merged_at: str | None = None


class _Commit(Struct):
    sha: str = ""
    id: str = ""
    """Gitea's name for `sha`."""


class _Branch(Struct):
    commit: _Commit


@dataclass(frozen=True)
class ForgeBranch:
    """A branch of `source`, whose pull requests go to `target`. The two differ for a fork."""

    api: ForgeApi
    source: Hosted
    target: Hosted
    default: str
    """The target's default branch."""
    name: str

    @classmethod
    async def find(
        cls, session: aiohttp.ClientSession, secrets: Sequence[Secret], remote: str, upstream: str, name: str
    ) -> Self:
        if {"", ".", ".."} & set(name.split("/")):
            raise RoostError(f"{name[:100]!r} is not a valid branch name.")
        source = target = Hosted.at(remote)
        with contextlib.suppress(RoostError):
            if upstream and (other := Hosted.at(upstream)).host == source.host:
                target = other
        api = ForgeApi(session, source, secrets)
        current = {each: await api.get(each.path, _Repository) for each in dict.fromkeys((source, target))}

        def renamed(hosted: Hosted) -> Hosted:
            owner, name = current[hosted].full_name.split("/")
            return replace(hosted, owner=owner, name=name)

        return cls(api, renamed(source), renamed(target), current[target].default_branch, name)

    async def view(self) -> ForgeView:
        return await self._view(await self._latest())

    async def open(self, new: NewPullRequest) -> ForgeView:
        base, title = new.base or self.default, new.title.strip()
        if not title:
            raise RoostError("A pull request needs a title.")
        if (self.source, self.name) == (self.target, base):
            raise RoostError(f"A pull request into {base} needs a branch of its own. Push to a new branch first.")
        if (pull := await self._latest()) and pull.state == "open":
            raise ConflictError(f"{self.name} already has an open pull request: {link(self.api, pull.html_url)}")
        await self._require_tip(new.commit)
        body: dict[str, object] = {"title": title, "body": new.body, "head": self._head, "base": base}
        if self.api.is_github:
            body["draft"] = new.draft
            if self.source != self.target and self.source.owner == self.target.owner:
                body["head_repo"] = self.source.name
        elif new.draft:
            body["title"] = GITEA_DRAFT + title
        return await self._view(await self.api.post(f"{self.target.path}/pulls", _Pull, body))

    @property
    def _head(self) -> str:
        return self.name if self.source == self.target else f"{self.source.owner}:{self.name}"

    async def _require_tip(self, seen: str | None) -> None:
        try:
            tip = (await self.api.get(f"{self.source.path}/branches/{self.name}", _Branch)).commit
        except NotFoundError:
            raise ConflictError(f"{self.api.host} has no branch {self.name}. Push it first.") from None
        if seen not in (None, tip.sha or tip.id):
            raise ConflictError(
                f"No pull request was opened, since {self.name} at {self.api.host} does not end in the commit that "
                "you saw. Push it, or have the agent pull what is new there."
            )

    async def _latest(self) -> _Pull | None:
        path = f"{self.target.path}/pulls"
        if self.api.is_github:
            pulls = await self.api.get(path, list[_Pull], state="all", head=f"{self.source.owner}:{self.name}")
        else:
            # Gitea cannot list by branch. It can look up one that has dropped off the first page, given its base.
            recent = await self.api.get(path, list[_Pull | None], state="all", sort="recentupdate", limit=PAGE_PULLS)
            pulls = [each for each in recent if each]
            if len(recent) == PAGE_PULLS:
                with contextlib.suppress(NotFoundError):
                    pulls.append(await self.api.get(f"{path}/{self.default}/{self._head}", _Pull))
        return max(filter(self._is_own, pulls), key=lambda each: (each.state == "open", each.number), default=None)

    def _is_own(self, pull: _Pull) -> bool:
        """Once a branch is deleted, Gitea keeps its name only in the label."""
        head, repository = pull.head, f"{self.source.owner}/{self.source.name}"
        return self.name in (head.ref, head.label) and head.repo is not None and head.repo.full_name == repository

    async def _view(self, pull: _Pull | None) -> ForgeView:
        repository = f"{self.target.host}/{self.target.owner}/{self.target.name}"
        if not pull:
            return ForgeView(repository, self.default, None)
        shown = PullRequest(
            pull.number,
            pull.title,
            link(self.api, pull.html_url),
            "merged" if pull.merged_at else "closed" if pull.state != "open" else "draft" if pull.draft else "open",
            pull.base.ref,
            pull.head.sha,
        )
        checks, problem = await read_checks(self.api, f"{self.target.path}/commits/{pull.head.sha}")
        return ForgeView(repository, self.default, shown, checks, problem)
