"""Commands get what the start-up files set, whatever else those files do."""

import os
import subprocess

import pytest

from roost_vm import login
from tests.support.common.waiting import eventually

GUARD = "case $- in *i*) ;; *) return;; esac\n"
ADD = 'export PATH="$HOME/tool/bin:$PATH"\n'


@pytest.fixture
def home(tmp_path):
    (tmp_path / ".profile").write_text(". ~/.bashrc\n")
    install(tmp_path / "tool/bin/found", "cat")
    return tmp_path


def install(path, script):
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def run(home, *argv, **variables):
    environment = {"HOME": str(home), "PATH": f"{os.defpath}:/of/roost"} | variables
    command = login.as_in_a_terminal(argv, keep=variables)
    result = subprocess.run(command, env=environment, cwd="/usr", input="input", capture_output=True, text=True)
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize(
    "bashrc",
    [
        GUARD + ADD,
        '[ -z "$PS1" ] && return\n' + ADD,
        "echo Welcome; echo oops >&2; no-such-command\n" + ADD,
        "read -p 'Update? ' answer; cat; read answer < /dev/tty\n" + ADD,
        '[ -z "$TMUX" ] && exec sleep 1000\n' + ADD,
        ADD + "exec sh\n",
        ADD + "exit 3\n",
        ADD + "trap 'echo bye' EXIT; set -euC -- a b; IFS=x; cd /; alias printf=false\n",
        ADD + "(for n in {1..600}; do sleep 1; done) &\n",
    ],
)
def test_the_program_is_found_and_its_input_and_output_are_its_own(home, bashrc):
    (home / ".bashrc").write_text(bashrc)
    assert run(home, "found") == (0, "input", "")


def test_variables_pass_whole_but_the_callers_own_and_its_folder_stay(home):
    (home / ".bashrc").write_text("export ODD=$'a \\'b\\n$c' PAGER=less PATH=/bin\n")
    shown = run(home, "sh", "-c", 'echo "$ODD|$PAGER|$PWD|$PATH"; exit 7', PAGER="cat")
    assert shown == (7, "a 'b\n$c|cat|/usr|/bin:/usr/bin:/of/roost\n", "")


def test_a_program_is_found_as_soon_as_it_is_installed_though_no_start_up_file_changed(home):
    (home / ".bashrc").write_text(GUARD + 'PATH="$HOME/versions/$(cat ~/default):$PATH"\n')
    assert run(home, "new") == (127, "", "roost: new: no such command or folder in the machine.\n")
    install(home / "versions/22/new", "echo 22")
    (home / "default").write_text("22")
    assert run(home, "new") == (0, "22\n", "")


async def test_files_that_hang_are_waited_for_once_and_count_again_when_they_no_longer_do(home, monkeypatch):
    monkeypatch.setattr(login, "PATIENCE_SECONDS", 2)
    (home / ".bashrc").write_text(ADD + "until [ -e ~/go ]; do sleep 0.1; done; export REST=read\n")
    status, output, complaint = run(home, "found")
    assert (status, output) == (0, "input")
    assert "did not finish in 2 s" in complaint
    assert run(home, "found") == (0, "input", "")
    (home / "go").touch()
    await eventually(lambda: run(home, "printenv", "REST") == (0, "read\n", ""))
