"""The file tree that a sandbox sees: the host's /usr, a generated /etc, roost's Python and the user's folders."""

import importlib.util
import os
import sys
from pathlib import Path

import msgspec

from roost_vm.drivers.sandbox.inside import USER_ID
from roost_vm.image import newer
from roost_vm.redirection import CAPTURE_ADDRESS

HOME = "/home/user"
HOSTNAME = "roost"
PYTHON = "/opt/roost/bin/python"
NEWER = Path(sys.prefix, "conda-forge")
"""Where scripts/install-newer puts a Node and a gh that are newer than the host's."""
NEWER_LINKS = "/opt/roost/newer"
GUEST_PACKAGES = ("roost_vm", "roost_harness")
SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# What programs in /usr need from /etc. Nothing here names the host or can hold a credential, as npmrc or pip.conf can.
SHARED_ETC = (
    "alternatives bash.bashrc bash_completion bash_completion.d debian_version fonts groff inputrc java-* ld.so.cache "
    "locale.alias localtime magic manpath.config mime.types nanorc os-release perl "
    "protocols python3* services shells ssl/openssl.cnf terminfo vim"
)
# The guest fills the store, with the host's authorities and roost's. The other names are where Fedora and Arch look.
STORE = "/run/certs"
STORE_LINKS = {"/etc/ssl/certs": STORE, "/etc/pki/ca-trust/extracted/java": f"{STORE}/java"} | dict.fromkeys(
    (
        *("/etc/ssl/cert.pem", "/etc/pki/tls/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt"),
        *("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/pki/ca-trust/source/anchors/roost.pem"),
    ),
    f"{STORE}/ca-certificates.crt",
)
GENERATED_ETC = {
    "passwd": (
        "root:x:0:0:root:/root:/usr/sbin/nologin\n"
        f"user:x:{USER_ID}:{USER_ID}:user:{HOME}:/bin/bash\n"
        "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"
    ),
    "group": f"root:x:0:\nuser:x:{USER_ID}:\nnogroup:x:65534:\n",
    "hostname": f"{HOSTNAME}\n",
    "hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "resolv.conf": f"nameserver {CAPTURE_ADDRESS}\n",
    # /usr is read-only, so `npm install -g` and `pip install` go to ~/.local.
    "npmrc": f"prefix={HOME}/.local\n",
    "profile": (
        'PATH="/run/roost/bin:$HOME/.local/bin:$PATH"\n'
        "export NPM_CONFIG_GLOBALCONFIG=/etc/npmrc PIP_BREAK_SYSTEM_PACKAGES=1\n"
        'if [ -n "${PS1-}" ] && [ -n "${BASH-}" ]; then\n'
        "    [ -r /etc/bash_completion ] && . /etc/bash_completion\n"
        "    PS1='\\w\\$ '\n"
        "fi\n"
    ),
}


class Bind(msgspec.Struct, frozen=True):
    source: Path
    target: str
    writable: bool = False


class Layout(msgspec.Struct):
    binds: list[Bind] = []
    links: dict[str, str] = {}
    """From where a symbolic link is to what it says."""
    files: dict[str, str] = {}
    """From where a file is to what it holds."""


def package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def shared_layout() -> Layout:
    """The part that is the same for every machine."""
    layout = Layout(files={f"/etc/{name}": text for name, text in GENERATED_ETC.items()})
    layout.links |= STORE_LINKS
    layout.links["/etc/mtab"] = "/proc/self/mounts"
    layout.links["/var/tmp"] = "/tmp"
    for folder in map(Path, SYSTEM_FOLDERS):
        if folder.is_symlink():
            layout.links[str(folder)] = os.readlink(folder)
        elif folder.is_dir():
            layout.binds.append(Bind(folder, str(folder)))
    for pattern in SHARED_ETC.split():
        layout.binds += [Bind(path, str(path)) for path in sorted(Path("/etc").glob(pattern)) if path.exists()]
    if NEWER.is_dir():
        layout.binds.append(Bind(NEWER, newer.PREFIX))
        layout.links |= {f"{NEWER_LINKS}/{name}": f"{newer.PREFIX}/bin/{name}" for name in newer.PROGRAMS}
    _add_environment(layout, _add_interpreter(layout))
    return layout


def _add_interpreter(layout: Layout) -> Path:
    """Bind the server's interpreter and standard library, and nothing else from around them."""
    program = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    if program.is_relative_to("/usr"):
        return program
    prefix = Path(sys.base_prefix).resolve()
    # Some builds find libpython by its full path, so the place is kept unless it would be in the user's own folder.
    place = Path("/opt/python") if prefix.is_relative_to(HOME) else prefix
    layout.binds.append(Bind(program, str(place / "bin" / program.name)))
    layout.binds += [Bind(prefix / name, str(place / name)) for name in sorted({"lib", sys.platlibdir})]
    return place / "bin" / program.name


def _add_environment(layout: Layout, interpreter: Path) -> None:
    """Make /opt/roost a virtual environment with roost's guest code and the server's libraries."""
    for name in GUEST_PACKAGES:
        if folder := package_folder(name):
            layout.binds.append(Bind(folder, f"/opt/roost/code/{name}"))
    folders = [Path(entry) for entry in dict.fromkeys(sys.path) if entry.endswith("-packages") and os.path.isdir(entry)]
    libraries = [Bind(folder, f"/opt/roost/libraries/{index}") for index, folder in enumerate(folders)]
    layout.binds += libraries
    layout.links[PYTHON] = str(interpreter)
    layout.files["/opt/roost/pyvenv.cfg"] = f"home = {interpreter.parent}\ninclude-system-site-packages = false\n"
    site = f"/opt/roost/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    layout.files[f"{site}/roost.pth"] = "\n".join(["/opt/roost/code", *(bind.target for bind in libraries), ""])
