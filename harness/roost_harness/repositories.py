"""Reading a repository's address, however a person or a forge wrote it."""

import re

from roost_vm.errors import RoostError
from roost_vm.link.messages.agent_events import Repository

_COMMAND = re.compile(r"^(?:git|gh repo) clone +")
_ON_GITHUB = re.compile(r"[\w-]+/[\w.-]+")
_USER_AND_HOST = r"(?:[\w.%-]+@)?(?P<host>\w[\w.-]*)"
_PATH = r"(?P<path>[\w~][\w.~%+/-]*)"
_FORMS = (
    re.compile(rf"(?i:(?:git\+)?(?P<scheme>https?|ssh|git))://{_USER_AND_HOST}(?::(?P<port>\d+))?/{_PATH}"),
    re.compile(rf"(?P<host>[\w-]+\.[\w.-]+)(?::(?P<port>\d+))?/{_PATH}"),
    re.compile(rf"{_USER_AND_HOST}:/?{_PATH}"),
)
"""A URL, one without its scheme, and the short form of SSH."""
_HTTPS_HOSTS = {
    **{f"{prefix}.github.com": "github.com" for prefix in ("www", "ssh")},
    **{f"{prefix}.{host}": host for prefix in ("www", "altssh") for host in ("gitlab.com", "bitbucket.org")},
}
_BRANCH_PAGE = re.compile(r"(?:tree|src|src/branch)/([^/]+)")
_OWNER_AND_NAME_HOSTS = ("github.com", "bitbucket.org", "codeberg.org")
_BAD_BRANCH = re.compile(r"^[-/]|[\x00-\x20~^:?*\[\\\x7f]|\.\.|@\{|//|[./]$")
_UNCLEAR = "The repository must be owner/name, a web address or an SSH address, with no password in it."


def normalize(repository: Repository) -> Repository:
    """Check what a user typed, and spell the address as HTTPS, which gets the user's token, unless it names a port."""
    origin, path = _locate(re.split(r"[?#]", _COMMAND.sub("", repository.url.strip()))[0].rstrip("/"))
    path, page = _without_page(origin.removeprefix("https://"), path)
    url, branch = f"{origin}/{path}", repository.branch.strip()
    if page and not branch:
        if not (shown := _BRANCH_PAGE.fullmatch(page)):
            raise RoostError(f"That is a page of {url}. Give this address instead, and the branch if you want one.")
        branch = shown[1]
    if _BAD_BRANCH.search(branch):
        raise RoostError(f"{branch!r} is not a valid branch name.")
    return Repository(url, branch, repository.setup)


def name_of(repository: Repository) -> str:
    return repository.url.rsplit("/", 1)[-1].removesuffix(".git").strip(".") or "repository"


def _locate(typed: str) -> tuple[str, str]:
    """The web origin that serves it, and its path there."""
    if _ON_GITHUB.fullmatch(typed):
        return "https://github.com", typed
    if not (parts := next((found.groupdict() for form in _FORMS if (found := form.fullmatch(typed))), None)):
        raise RoostError(_UNCLEAR)
    host, path, port = parts["host"].lower(), parts["path"], parts.get("port")
    if port and port != "443" and (scheme := parts.get("scheme", "https").lower()) in ("http", "https"):
        if not 0 < int(port[:6]) < 2**16:
            raise RoostError(f"{port[:20]} is not a port. Use a number from 1 to 65535.")
        return f"{scheme}://{host}:{port}", path
    if host == "ssh.dev.azure.com":
        project, _, name = path.removeprefix("v3/").rpartition("/")
        return "https://dev.azure.com", f"{project}/_git/{name}"
    return f"https://{_HTTPS_HOSTS.get(host, host)}", path


def _without_page(host: str, path: str) -> tuple[str, str]:
    """Split an address from a browser into the repository and the page of it that was open."""
    if host not in _OWNER_AND_NAME_HOSTS:
        repository, _, page = path.partition("/-/")
        return repository, page
    if len(parts := path.split("/")) < 2:
        raise RoostError(_UNCLEAR)
    return "/".join(parts[:2]), "/".join(parts[2:])
