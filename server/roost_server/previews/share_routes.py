"""The routes that make, list, revoke and open the share links of previews."""

import time

from yarl import URL

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.http.reach import is_loopback
from roost_server.http.routing import Call, route
from roost_server.http.tickets import Tickets
from roost_server.machines.machines import Machines
from roost_server.previews.guard import entrance
from roost_server.previews.headers import SHARED
from roost_server.previews.origins import Origins
from roost_server.previews.passes import Pass, Passes
from roost_server.previews.reach import warning_for
from roost_server.previews.routes import target_of
from roost_server.previews.shapes import NewPreviewShare, PreviewShareView, PreviewVisit, VisitPreview
from roost_server.previews.shares import NO_PUBLIC_LINKS, PreviewShares
from roost_server.previews.tables import PreviewShare
from roost_server.store.base import new_id


class ShareRoutes:
    def __init__(
        self,
        accounts: Accounts,
        audit: AuditLog,
        tickets: Tickets,
        machines: Machines,
        origins: Origins,
        passes: Passes,
        shares: PreviewShares,
    ) -> None:
        self._accounts = accounts
        self._audit = audit
        self._tickets = tickets
        self._machines = machines
        self._origins = origins
        self._passes = passes
        self._shares = shares

    @route("POST", "/api/v1/preview-shares")
    async def share_preview(self, call: Call, body: NewPreviewShare) -> PreviewShareView:
        """Make a link to one port, for the server's signed-in users or, if `public`, for anyone."""
        target = await target_of(self._machines, call, body.port)
        share = PreviewShare(
            id=new_id(),
            device_id=call.device.id,
            origin=await self._origins.origin(target, _gateway(call)),
            public=body.public,
            expires_at=time.time() + body.expires_in_seconds,
            **target._asdict(),
        )
        await self._shares.add(share)
        view = await self._view(call, share)
        audience = "public" if share.public else "signed-in users"
        until = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(share.expires_at))
        detail = f"port {share.port} of {view.machine_name}, {audience}, until {until}, link {share.id}"
        await self._audit.record_call(call, "preview.share", detail)
        return view

    @route("GET", "/api/v1/preview-shares")
    async def list_preview_shares(self, call: Call) -> list[PreviewShareView]:
        """The user's links that are still good: those of every machine, unless `?machine=` names one."""
        only = await self._machines.of(call.user.id, name) if (name := call.query("machine")) else None
        shares = await self._shares.of_user(call.user.id)
        return [await self._view(call, each) for each in shares if not only or each.machine_id == only.id]

    @route("DELETE", "/api/v1/preview-shares/{share_id}")
    async def revoke_preview_share(self, call: Call, share_id: str) -> None:
        """Revoke a link, and cut off whoever is using it."""
        await self._shares.revoke(call.user.id, share_id)
        await self._audit.record_call(call, "preview.unshare", f"link {share_id}")

    @route("POST", "/api/v1/preview-visits")
    async def visit_preview(self, call: Call, body: VisitPreview) -> PreviewVisit:
        """Given the token of a share link, a link that lets one browser into that preview."""
        share = await self._shares.for_token(call.request, body.token)
        origin = await self._origins.origin(share.target, URL(call.base_url))
        right = Pass(share.target, call.device.id, origin, share_id=share.id, visitor_id=call.user.id)
        owner = await self._accounts.user(share.user_id)
        url = entrance(self._tickets, right, "/")
        return PreviewVisit(url, owner.name, share.port, share.expires_at, self._origins.share_cookies)

    async def _view(self, call: Call, share: PreviewShare) -> PreviewShareView:
        machine = await self._machines.of(share.user_id, share.machine_id)
        start = share.origin + SHARED if share.public else f"{_gateway(call).origin()}/#/previews/shared/"
        is_shut = share.public and not self._shares.allows_public
        return PreviewShareView(
            id=share.id,
            machine=machine.id,
            machine_name=machine.record.row.name,
            port=share.port,
            public=share.public,
            expires_at=share.expires_at,
            url=start + self._passes.share_token(share.id),
            warning=NO_PUBLIC_LINKS if is_shut else warning_for(share.origin, share.public),
        )


def _gateway(call: Call) -> URL:
    """A command on the server's own computer asks at loopback, though others may have a way in."""
    asked, best = URL(call.base_url), URL(call.site.url)
    return best if is_loopback(asked.host or "") and not is_loopback(best.host or "") else asked
