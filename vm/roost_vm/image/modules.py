"""Kernel modules: what each needs, and those that a VM's kernel loads when a program first asks for their feature."""

import lzma
import re
from collections.abc import Iterable
from pathlib import Path

ON_DEMAND = (
    *("bridge", "dummy", "tun", "veth", "vxlan", "wireguard", "inet_diag", "tcp_diag", "udp_diag", "unix_diag"),
    *("nf_tables", "nf_conntrack_netlink", "ipt_REJECT", "ip6t_REJECT"),
    *(f"nft_{name}" for name in ("chain_nat", "compat", "ct", "fib_inet", "limit", "masq", "nat", "redir")),
    *(f"nft_{name}" for name in ("reject_inet", "reject_ipv4", "reject_ipv6", "socket", "tproxy")),
    *(f"xt_{name}" for name in ("addrtype", "comment", "connmark", "conntrack", "limit", "mark", "multiport", "nat")),
    *(f"xt_{name}" for name in ("owner", "set", "state", "statistic", "tcpudp", "MASQUERADE", "REDIRECT")),
    *("ip_set_hash_ip", "ip_set_hash_net"),
)
"""For networks of containers, and their firewalls. No other can be loaded, since no other is on a VM's disks."""
FOLDER = "usr/lib/modules"
# The kernel runs it as `modprobe -q -- NAME`, in init's root.
MODPROBE = """#!/usr/bin/busybox sh
load() {{
    for name; do [ -d /sys/module/$name ] || /usr/bin/busybox insmod /{folder}/$name.ko; done
    [ -d /sys/module/$name ]
}}
case $3 in
{cases}
*) exit 1 ;;
esac
"""
RECIPE = (ON_DEMAND, MODPROBE)


class Modules:
    """Those below a folder. A name with no file there is built into the kernel."""

    def __init__(self, folder: Path) -> None:
        self._files = {path.name.removesuffix(".ko.xz").replace("-", "_"): path for path in folder.rglob("*.ko.xz")}

    def with_dependencies(self, wanted: Iterable[str]) -> dict[str, bytes]:
        """Each module's code, after that of the modules it needs."""
        ordered: dict[str, bytes] = {}

        def add(name: str) -> None:
            if name in self._files and name not in ordered:
                code = lzma.decompress(self._files[name].read_bytes())
                for needed in _values(code, "depends")[0].split(","):
                    add(needed.replace("-", "_"))
                ordered[name] = code

        for name in wanted:
            add(name)
        return ordered

    def install_on_demand(self, tree: Path) -> None:
        """Give the system tree at `tree` the modules, and the program that the kernel runs to have one loaded."""
        (tree / FOLDER).mkdir()
        cases = []
        for name, code in self.with_dependencies(ON_DEMAND).items():
            (tree / FOLDER / f"{name}.ko").write_bytes(code)
            asked_as = "|".join(f"'{each}'" for each in (name, *_values(code, "alias")))
            cases.append(f"{asked_as}) load {' '.join(self.with_dependencies([name]))} ;;")
        (tree / "sbin").mkdir()
        (tree / "sbin/modprobe").write_text(MODPROBE.format(folder=FOLDER, cases="\n".join(cases)))
        (tree / "sbin/modprobe").chmod(0o755)


def _values(code: bytes, field: str) -> list[str]:
    """A module describes itself in strings of the form `field=value`."""
    return [value.decode() for value in re.findall(rb"(?<=\0)%b=([^\0]*)" % field.encode(), code)]
