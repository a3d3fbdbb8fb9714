"""Catching connections, in a network namespace of the test's own, that come from another one as a container's do."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.e2e


def in_own_network(program):
    done = subprocess.run(["unshare", "-rn", sys.executable, "-c", program], capture_output=True, text=True, timeout=50)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_container_is_caught_like_the_machines_own_programs():
    caught = in_own_network("""
import socket, subprocess
from roost_vm import redirection

redirection.prepare_network()
redirection.prepare_network()
listener = socket.create_server((redirection.CAPTURE_ADDRESS, redirection.CAPTURE_PORT))
inside = '''echo; cat; ip link set inner up; ip address add 172.17.0.2/16 dev inner
    ip route add default via 172.17.0.1; cat < /dev/tcp/198.19.1.2/5432'''
with subprocess.Popen(["unshare", "-n", "bash", "-ec", inside], stdin=-1, stdout=-1) as container:
    container.stdout.readline()
    subprocess.run(["bash", "-ec", f'''ip link add outer type veth peer name inner netns {container.pid}
        ip address add 172.17.0.1/16 dev outer; ip link set outer up'''], check=True)
    container.stdin.close()
    with listener.accept()[0] as connection:
        connection.sendall(repr(redirection.original_destination(connection)).encode())
    print(container.stdout.read().decode())
""")
    assert caught == "('198.19.1.2', 5432)\n"


def test_a_firewall_that_starts_afresh_leaves_the_way_out_alone():
    tables = in_own_network("""
import os, socket
from roost_vm import redirection

redirection.prepare_network(owned=True)
assert os.system("PATH=$PATH:/usr/sbin; nft add table ip mine && nft flush ruleset && nft list tables") == 0
with socket.create_server((redirection.CAPTURE_ADDRESS, redirection.CAPTURE_PORT)):
    socket.create_connection(("198.18.0.9", 22))
""")
    assert tables == "table ip roost\n"
