"""The few pages that roost itself shows on a preview's origin."""

from html import escape

from aiohttp import web

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "strict-origin",  # A path here can hold the token of a link.
}
STYLE = (
    ":root{color-scheme:light dark;background:Canvas}"
    "body{font:1rem/1.5 system-ui,sans-serif;max-width:28rem;margin:20vh auto 0;padding:0 1.5rem}"
    "h1{font-size:1.25rem}a{display:inline-block;padding:.75rem 0}"
)


def notice(status: int, title: str, text: str, link: str | None = None) -> web.Response:
    """`link` labels a link to the same address, which counts as the preview's own request."""
    return _page(status, title, f"<p>{escape(text)}</p>" + (f'<a href="">{escape(link)}</a>' if link else ""))


def onward(path: str) -> web.Response:
    """Not a redirect, which the browser would go on marking as another site's request."""
    refresh = f'<meta http-equiv="refresh" content="0;url={escape(path)}">'
    return _page(200, "Opening the preview…", f'<a href="{escape(path)}">Continue</a>', refresh)


def redirect(address: str) -> web.Response:
    return web.Response(status=307, headers={"Location": address, "Cache-Control": "no-store"})


def _page(status: int, title: str, body: str, head: str = "") -> web.Response:
    html = (
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width,initial-scale=1">'
        f"{head}<title>{escape(title)}</title><style>{STYLE}</style><main><h1>{escape(title)}</h1>{body}</main>"
    )
    return web.Response(status=status, text=html, content_type="text/html", headers=HEADERS)
