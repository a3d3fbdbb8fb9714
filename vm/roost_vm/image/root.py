"""The root template: the Debian system that each machine's writable disk starts as."""

import shlex
from collections.abc import Callable
from pathlib import Path

from roost_vm.image import layout, newer
from roost_vm.image.cache import remove_tree
from roost_vm.image.debian import Debian, require_mmdebstrap
from roost_vm.image.disks import as_root, name_by_content
from roost_vm.image.privilege import available_privilege
from roost_vm.image.profile import Profile
from roost_vm.image.programs import require, run

PACKAGES = (
    *("sudo", "ca-certificates", "procps", "less", "vim", "nano", "tmux", "netbase", "tzdata", "mount", "file"),
    *("git", "git-lfs", "curl", "ripgrep", "jq", "unzip", "xz-utils", "rsync"),
    *("openssh-client", "openssh-sftp-server", "python3", "python3-venv", "python3-pip"),
    *("gcc", "g++", "make", "patch", "pkgconf", "libc6-dev", "python3-dev", "iproute2"),
)
SYSTEMD_PACKAGES = ("systemd", "systemd-sysv", "dbus", "libpam-systemd")
DPKG_OPTIONS = (
    "force-unsafe-io",
    *(f"path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man")),
    "path-exclude=/usr/bin/*lto-dump*",
    "path-exclude=/usr/lib/python3*/config-*/*.a",
    "path-include=/usr/share/man/man[1-8]",
    "path-include=/usr/share/doc/*/copyright",
    "path-include=/usr/share/doc/apt/examples/*",
)
CONFIGURE = (Path(__file__).parent / "root.sh").read_text()
# One shell does both steps, so that under fakeroot mke2fs sees the owners that tar set.
PACK = """
archive=$1 tree=$2 disk=$3 mke2fs=$4
tar --extract --zstd --file "$archive" --directory "$tree" --numeric-owner --same-permissions --exclude './dev/*'
size=$(du --summarize --block-size=1M "$tree" | cut -f1)
"$mke2fs" -q -t ext4 -b 4096 -i 16384 -m 1 -J size=32 -E lazy_itable_init,lazy_journal_init -L roost \
    -d "$tree" "$disk" "$((size + size / 5 + 160))M"
"""


def recipe(profile: Profile) -> object:
    return (1, _packages(profile), DPKG_OPTIONS, _script(profile), newer.LINK, profile.setup)


def _packages(profile: Profile) -> tuple[str, ...]:
    return (*PACKAGES, *(SYSTEMD_PACKAGES if profile.systemd else ()), *profile.packages)


def _script(profile: Profile) -> str:
    variables = f"name={layout.USER_NAME} id={layout.USER_ID} home={layout.HOME} host={layout.HOSTNAME}"
    marker = layout.SYSTEMD_MARKER if profile.systemd else ""
    return f"{variables} runtime={layout.RUNTIME} systemd_marker={marker}\n{CONFIGURE}"


async def build_archive(
    debian: Debian, profile: Profile, programs: Path | None, folder: Path, report: Callable[[str], None]
) -> None:
    """Leave the root in `folder`, as a tar compressed with zstd. `newer.build_programs` filled `programs`."""
    [zstd], privilege, plain = require("zstd"), available_privilege(), folder / "plain.tar"
    options = ["--variant=apt", "--format=tar", *(f"--dpkgopt={each}" for each in DPKG_OPTIONS)]
    if programs:
        options.append(f"--customize-hook=tar-in {shlex.quote(str(programs / newer.ARCHIVE))} /")
    for script in filter(None, (_script(profile), newer.LINK if programs else "", profile.setup)):
        options.append(f"--customize-hook={_in_chroot(script)}")
    # The build's own settings must not reach a machine: they may hold a password, and dpkg there has to sync.
    leftovers = "etc/apt/apt.conf.d/99roost-build etc/dpkg/dpkg.cfg.d/99mmdebstrap"
    options.append(f'--customize-hook=cd "$1" && rm {leftovers} && echo "nameserver 192.0.2.1" > etc/resolv.conf')
    to_file = ["sh", "-c", 'exec "$@" > "$0"', str(plain), *privilege.wrapper]
    await debian.mmdebstrap(plain, _packages(profile), [*options, *privilege.options], report, wrapper=to_file)
    report("compressing")
    await run([zstd, "-1", "-T0", "--quiet", "--rm", plain, "-o", folder / "debian"], doing="Compressing the root")
    await name_by_content(folder / "debian")


async def build_root(archive: Path, folder: Path, report: Callable[[str], None]) -> None:
    [mke2fs, _], tree = require("mke2fs", "zstd"), folder / "tree"
    tree.mkdir()
    report("making the disk")
    pack = ["sh", "-ec", PACK, "sh", archive, tree, folder / "root", mke2fs]
    await run([*as_root(), *map(str, pack)], doing="Making the root template")
    remove_tree(tree)
    await name_by_content(folder / "root")


def require_builder() -> None:
    """Raise the fix if this user cannot build an image here."""
    require_mmdebstrap()
    require("mke2fs", "zstd")
    as_root()
    available_privilege()


def _in_chroot(script: str) -> str:
    if not script.startswith("#!"):
        script = f"#!/bin/sh -e\n{script}"
    write = f'printf %s {shlex.quote(script)} > "$1/setup" && chmod +x "$1/setup"'
    return f'{write} && env -u TMPDIR -u ROOST_APT_SETTINGS HOME=/root chroot "$1" /setup && rm "$1/setup"'
