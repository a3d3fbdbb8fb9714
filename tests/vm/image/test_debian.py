"""What an image build takes over from the host's apt, and how it reports a failure."""

import tempfile
from pathlib import Path

import pytest

from roost_vm.errors import RoostError
from roost_vm.image import debian
from roost_vm.image.architecture import architecture_named
from roost_vm.image.debian import KEYRING, Apt, Debian, proxy_variables
from roost_vm.image.programs import require, run

CONFIG = """\
Acquire::http::Proxy "http://proxy.test:3128";
Acquire::https::mirror.test::CaInfo "/etc/own.pem";
Acquire::AllowInsecureRepositories "1";
DPkg::Post-Invoke:: "touch /x";
"""
TARGETS = "Some Vendor http://vendor.test/\nDebian http://mirror.test/d/\nDebian-Security http://mirror.test/s/"


def suites(apt):
    return [" ".join(line.split()[2:4]) for line in apt.sources]


def test_the_hosts_mirror_proxy_and_authorities_are_used_and_nothing_else(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/etc/bundle.pem")
    apt = Apt.parse(CONFIG, TARGETS, mirror=None)
    assert suites(apt) == [
        "http://mirror.test/d/ trixie",
        "http://mirror.test/d/ trixie-updates",
        "http://mirror.test/s/ trixie-security",
    ]
    assert set(CONFIG.splitlines()) & set(apt.settings) == set(CONFIG.splitlines()[:2])
    assert 'Acquire::https::CaInfo "/etc/bundle.pem";' in apt.settings


def test_on_ubuntu_the_mirror_is_debians_own_unless_one_is_set():
    assert Apt.parse("", "Ubuntu http://ubuntu.test/", mirror=None).sources == ()
    assert suites(Apt.parse("", TARGETS, mirror="http://own.test/"))[0] == "http://own.test/ trixie"


def test_missing_programs_are_named_in_one_sentence_with_their_packages(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RoostError, match=r"zstd, qemu-system-x86_64.*apt-get install zstd qemu-system-x86`"):
        require("zstd", "qemu-system-x86_64")


async def test_a_failure_quotes_the_first_complaint_and_not_the_clean_up_after_it():
    script = "seq 100; echo 'E: Unable to locate package nonesuch'; seq 20; exit 1"
    with pytest.raises(RoostError, match=r"^Installing failed: .*Unable to locate package nonesuch"):
        await run(["sh", "-c", script], doing="Installing")


def test_apt_is_given_the_proxy_under_the_names_that_it_reads(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy := "http://proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "mirror.test")
    assert proxy_variables() == {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "mirror.test"}


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_keys_as_old_as_those_of_ubuntu_22_04_lead_to_the_current_ones_and_no_others(monkeypatch):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        old = b"".join(path.read_bytes() for path in KEYRING.parent.glob("debian-archive-bullseye-*.gpg"))
        assert b"bullseye" in old
        (folder / "old.gpg").write_bytes(old)
        host = Debian(architecture_named(), keyring=folder / "old.gpg")
        await host.extract(folder / "tree", ["netbase"], print)
        assert (folder / "tree/etc/services").exists()
        monkeypatch.setattr(debian, "KEY_DIGESTS", ("0" * 64,))
        with pytest.raises(RoostError, match="not the ones that roost knows"):
            await host.extract(folder / "other", ["netbase"], print)
