import socket
import subprocess
import sys

import pytest

from roost_vm.guest.ports.listeners import Listeners, program_name
from tests.support.common.server import free_port

PROXY = "/usr/bin/docker-proxy -proto tcp -host-ip 0.0.0.0 -host-port 8080 -container-ip 172.17.0.2"
LISTEN = """
import socket, sys
server = socket.create_server((sys.argv[1], int(sys.argv[2])))
print(server.getsockname()[1], flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize(("address", "listed"), [("127.0.0.1", True), ("127.0.0.2", False)])
def test_a_port_is_listed_while_it_can_be_reached_as_localhost(address, listed):
    listeners = Listeners()
    # For 127.0.0.2, the kernel may choose a port on which another program listens at 127.0.0.1.
    with subprocess.Popen([sys.executable, "-c", LISTEN, address, str(free_port())], stdin=-1, stdout=-1) as program:
        port = int(program.stdout.readline())
        assert any(each.port == port and each.program.startswith("python") for each in listeners.scan()) is listed
    assert port not in [each.port for each in listeners.scan()]


def test_the_guests_own_ports_are_left_out():
    with socket.create_server(("127.0.0.1", 0)) as own:
        assert own.getsockname()[1] not in [each.port for each in Listeners().scan()]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("node /app/node_modules/.bin/vite --port 1", "vite"),
        ("python3 -m http.server", "http.server"),
        ("python3 -c print(1)", "python3"),
        ("/usr/sbin/nginx\x1b -g daemon", "nginx"),
        (f"{PROXY} -container-port 80", "container port 80"),
        (f"{PROXY} -container-port eighty", "docker-proxy"),
    ],
)
def test_a_program_is_named_by_its_script(command, name):
    assert program_name(command.split()) == name
