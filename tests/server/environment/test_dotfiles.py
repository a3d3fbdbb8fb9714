"""A private dotfiles repository, cloned by real git in a real machine."""

import pytest

from roost_server.environment.dotfiles import parse_repository
from roost_vm.errors import RoostError
from tests.support.clients.machines import create, fork, sh
from tests.support.common.waiting import eventually

DOTFILES = "/api/v1/dotfiles"


@pytest.fixture
def server_settings(upstreams, forge):
    return upstreams.settings


@pytest.fixture
async def token(ada, forge):
    await ada.put("/api/v1/secrets/github", {"value": forge.token})


async def outcome(user):
    async def ended():
        view = await user.get(DOTFILES)
        return view["state"] in ("applied", "failed") and view

    return await eventually(ended)


async def apply(user, repository):
    await user.put(DOTFILES, {"repository": repository})
    await user.post(f"{DOTFILES}/apply")
    return await outcome(user)


def test_addresses_as_people_give_them():
    for short in ("ada/dots", " github.com/ada/dots\n", "https://github.com/ada/dots"):
        assert parse_repository(short) == "https://github.com/ada/dots"
    for whole in ("git@github.com:ada/dots.git", "ssh://git@forge.test:2222/dots", "https://git.sr.ht/~ada/dots"):
        assert parse_repository(whole) == whole
    for bad in ("dots", "--bare", "/srv/dots", "https://", "git clone ada/dots"):
        with pytest.raises(RoostError, match="not a repository's address"):
            parse_repository(bad)
    with pytest.raises(RoostError, match="as a secret"):
        parse_repository("https://ada:token@github.com/ada/dots")


@pytest.mark.e2e
async def test_each_new_disk_runs_the_install_script_once(ada, box, forge, token):
    forge.create("ada/dots", {"install.sh": '#!/bin/sh\necho "$WHO" >> ~/runs\n', ".unlinked": ""})
    await ada.patch("/api/v1/variables", {"set": {"WHO": "ada"}})
    assert (await ada.put(DOTFILES, {"repository": "ada/dots"}))["state"] == "waiting"
    await box.sh("true")
    assert (await outcome(ada))["state"] == "applied"
    await ada.post("/api/v1/machine/restart")
    await outcome(ada)
    assert await box.sh("cat runs; ! test -e .unlinked") == "ada\n"

    await ada.patch("/api/v1/variables", {"set": {"WHO": "anew"}})
    await ada.post("/api/v1/machine/reset")
    await box.sh("true")
    await outcome(ada)
    assert await box.sh("cat runs") == "anew\n"


@pytest.mark.e2e
@pytest.mark.slow
async def test_files_are_linked_and_what_they_replace_is_kept(ada, box, forge, token):
    forge.create("ada/dots", {".vimrc": "one", ".config/my app/rc": "rc", ".gitignore": "", "README": ""})
    forge.create("ada/next", {".vimrc": "two"})
    await box.sh("printf mine > .vimrc; mkdir -p .config; touch .config/other")
    assert "Moved ~/.vimrc" in (await apply(ada, "ada/dots"))["log"]
    assert await box.sh("cat .vimrc .config/my*/rc .config/other .local/state/roost/dotfiles/*/.vimrc") == "onercmine"
    await box.sh("! test -e .gitignore && ! test -e README")

    await box.sh(
        "git clone -q https://github.com/ada/dots work; cd work; printf new > .inputrc; git add .;"
        "git -c user.name=a -c user.email=a@b.test commit -qm more; git push -q"
    )
    again = await apply(ada, "ada/dots")
    assert ("Moved" in again["log"], await box.sh("cat .inputrc")) == (False, "new")

    assert "could not be cloned" in (await apply(ada, "ada/mistyped"))["log"]
    assert await box.sh("cat .vimrc") == "one"
    assert (await apply(ada, "ada/next"))["state"] == "applied"
    assert await box.sh("cat .vimrc .config/my*/rc") == "tworc"


@pytest.mark.e2e
@pytest.mark.slow
async def test_a_failure_says_why_and_leaves_a_working_machine(ada, box, forge, token):
    assert "no dotfiles repository" in (await ada.refused("POST", f"{DOTFILES}/apply")).message
    for name, files, words in [
        ("crlf", {"install.sh": "#!/bin/sh\r\necho\r\n"}, "install.sh has Windows line ends"),
        ("crlf-rc", {".bashrc": "alias l=ls\r\n"}, ".bashrc has Windows line ends"),
        ("stow", {"vim/.vimrc": ""}, "no install.sh"),
        ("asks", {"setup": "echo Sure?; read answer || exit 3"}, "Sure?\nroost: setup ended with status 3."),
    ]:
        forge.create(f"ada/{name}", files)
        view = await apply(ada, f"ada/{name}")
        assert (view["state"], words in view["log"]) == ("failed", True), view["log"]
    assert "dotfiles were not applied" in (await ada.get("/api/v1/machine"))["notice"]

    await box.sh("rm -rf .dotfiles; mkdir .dotfiles; echo mine > .dotfiles/notes")
    assert "is there already" in (await apply(ada, "ada/stow"))["log"]
    assert await box.sh("cat .dotfiles/notes") == "mine\n"


@pytest.mark.e2e
@pytest.mark.slow
async def test_an_attempt_that_a_sleep_cuts_is_made_again(ada, box, forge, token):
    forge.create("ada/dots", {"install": "[ -e ~/began ] && exit; touch ~/began; sleep 1d"})
    await box.sh("true")
    await ada.put(DOTFILES, {"repository": "ada/dots"})
    assert (await ada.post(f"{DOTFILES}/apply"))["state"] == "applying"
    await eventually((box.home / "began").exists)
    await ada.post("/api/v1/machine/sleep")
    await box.sh("true")
    assert (await outcome(ada))["state"] == "applied"


@pytest.mark.e2e
@pytest.mark.slow
async def test_the_commands(server, ada, forge, token):
    forge.create("ada/dots", {"install.sh": "echo run >> ~/runs; wc -l < ~/runs"})
    done = await server.cli("dotfiles", "set", "ada/dots", user=ada)
    assert done.stdout.endswith("\n1\nhttps://github.com/ada/dots is applied.\n"), done
    assert "\n2\n" in (await server.cli("dotfiles", "apply", user=ada)).stdout
    failed = await server.cli("dotfiles", "set", "ada/none", user=ada)
    assert (failed.returncode, "could not be cloned" in failed.stdout) == (1, True)
    await server.cli("dotfiles", "unset", user=ada)
    assert (await server.cli("dotfiles", "show", user=ada)).stdout == "You have no dotfiles repository.\n"


@pytest.mark.e2e
@pytest.mark.slow
async def test_a_fresh_machine_gets_them_and_a_fork_does_not_get_them_again(server, ada, forge, token):
    forge.create("ada/dots", {"install.sh": "#!/bin/sh\necho ran >> ~/runs\n"})
    await apply(ada, "ada/dots")
    for machine in (await fork(server, ada, "copy"), await create(server, ada, "fresh")):

        async def is_applied(machine=machine):
            await machine.wake("a test")
            return (await ada.get(f"{DOTFILES}?machine={machine.id}"))["state"] == "applied"

        await eventually(is_applied)
        assert await sh(machine, "cat runs") == "ran\n"
