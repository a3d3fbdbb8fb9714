"""Reading settings from flags, variables and roost.toml."""

from pathlib import Path
from typing import Literal

import msgspec
import pytest

from roost_server.http.settings import GatewaySettings
from roost_server.settings import SettingError, read_settings


class Sample(msgspec.Struct, frozen=True):
    idle_seconds: int = 300
    driver: Literal["qemu", "sandbox"] | None = None
    hosts: list[str] = []
    upstreams: dict[str, str] = {}
    inspect: bool = False
    binary: Path | None = None


@pytest.fixture
def read(tmp_path):
    def read(file=b"", flags=None, **variables):
        (tmp_path / "roost.toml").write_bytes(file)
        environment = {"ROOST_STATE_DIR": str(tmp_path)} | variables
        return read_settings([Sample, GatewaySettings], flags or {}, environment).section(Sample)

    return read


def test_a_flag_beats_a_variable_which_beats_the_file(read):
    file = b"idle_seconds = 1"
    assert read().idle_seconds == 300
    assert read(file, {"idle_seconds": None}, ROOST_IDLE_SECONDS="").idle_seconds == 1
    assert read(file, ROOST_IDLE_SECONDS=" 2\r").idle_seconds == 2
    assert read(file, {"idle_seconds": 3}, ROOST_IDLE_SECONDS="2").idle_seconds == 3


def test_variables_hold_lists_tables_switches_and_paths(read):
    found = read(ROOST_HOSTS="a, b,", ROOST_UPSTREAMS='{"a": "b"}', ROOST_INSPECT="Yes", ROOST_BINARY="~/fc")
    assert found == Sample(hosts=["a", "b"], upstreams={"a": "b"}, inspect=True, binary=Path.home() / "fc")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_file_reads_the_same_however_it_was_saved(read, encoding, newline):
    text = newline.join(["# é", "idle_seconds = 5", 'driver = "qemu"'])
    assert read(text.encode(encoding)) == Sample(5, "qemu")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ROOST_IDLE_SECOND": "1"}, "ROOST_IDLE_SECOND is not a setting. The nearest one is ROOST_IDLE_SECONDS."),
        ({"file": b"idle-seconds = 1"}, "idle-seconds in .*roost.toml is not a setting.* idle_seconds"),
        ({"ROOST_IDLE_SECONDS": "soon"}, "ROOST_IDLE_SECONDS is not valid: Expected `int`"),
        ({"flags": {"driver": "qmu"}}, "--driver is not valid.*Choose from qemu, sandbox"),
        ({"file": "driver = “qemu”".encode()}, r"line 1.*U\+201C"),
        ({"file": "# é".encode("cp1252")}, "not UTF-8"),
        ({"ROOST_LISTEN": "7700"}, "listen must be HOST:PORT"),
        ({"ROOST_PUBLIC_URL": "roost.test"}, "public_url must be like"),
    ],
)
def test_a_bad_setting_is_named(read, given, message):
    with pytest.raises(SettingError, match=message):
        read(**given)
