"""`roost conversation discard`, `commit`, `push`, `pull-request` and `checks`."""

import sys
from collections.abc import Sequence

import click

from roost_server.cli.client import Client
from roost_server.cli.options import confirm, json_option, yes_option
from roost_server.cli.printing import print_json, print_table, printable
from roost_server.cli.viewing import id_argument, open_conversation
from roost_server.review.shapes import FilesToDiscard, ForgeView, NewBranch, NewCommit, NewPullRequest, NewPush
from roost_vm.errors import ConflictError, NotFoundError
from roost_vm.link.messages.agent_workspace import ChangedFile, Diff
from roost_vm.link.messages.review import Branch, SeenFile

PULL_REQUESTS = "/api/v1/pull-requests"
STILL_RUNNING = 8
"""The exit status that `gh pr checks` has for it."""

branch_option = click.option("--branch", "new_branch", metavar="NAME", help="Start this branch first.")


def _chosen(diff: Diff, paths: Sequence[str]) -> list[ChangedFile]:
    """The files at or below these paths, which start at the repository's top. They are listed for the user."""

    def within(file: ChangedFile, path: str) -> bool:
        return path == "." or f"{file.path}/".startswith(path.removeprefix("./").rstrip("/") + "/")

    if not diff.files:
        raise ConflictError("Everything is committed.")
    for path in paths:
        if not any(within(file, path) for file in diff.files):
            raise NotFoundError(f"Nothing is listed as changed at {path}. Paths start at the repository's top.")
    files = [file for file in diff.files if any(within(file, path) for path in paths)]
    print_table(
        ("CHANGE", "LINES", "FILE"), [(each.status, f"+{each.added} -{each.removed}", each.path) for each in files]
    )
    if diff.unlisted:
        click.echo(f"{diff.unlisted} more files have changed. They are not listed, and are left as they are.")
    return files


def _seen(files: Sequence[ChangedFile]) -> list[SeenFile]:
    return [SeenFile(each.path, each.version) for each in files]


def _count(things: Sequence[object] | int, noun: str) -> str:
    number = things if isinstance(things, int) else len(things)
    return f"{number} {noun}{'s' * (number != 1)}"


def _list_commits(branch: Branch, count: int | None = None) -> None:
    for each in branch.commits[:count]:
        click.echo(printable(f"{each.id[:8]}  {each.subject}"))


@click.command()
@id_argument
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@yes_option
def discard(conversation_id: str, paths: tuple[str, ...], yes: bool) -> None:
    """Undo the uncommitted changes at or below each PATH. New files are deleted."""
    client, _, url = open_conversation(conversation_id)
    files = _chosen(client.request("GET", f"{url}/diff", reply=Diff), paths)
    confirm(yes, f"This discards the changes to {_count(files, 'file')}.")
    client.request("POST", f"{url}/discard", FilesToDiscard(_seen(files)))
    click.echo("Discarded.")


@click.command()
@id_argument
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("-m", "--message", required=True, help="The commit's message.")
@branch_option
@yes_option
def commit(conversation_id: str, paths: tuple[str, ...], message: str, new_branch: str | None, yes: bool) -> None:
    """Commit the changes at or below each PATH, or all of them."""
    client, _, url = open_conversation(conversation_id)
    diff = client.request("GET", f"{url}/diff", reply=Diff)
    files, name = _chosen(diff, paths or ["."]), diff.branch
    confirm(yes, printable(f"This commits {_count(files, 'file')} to {new_branch or name or 'no branch'}."))
    if new_branch:
        name = client.request("POST", f"{url}/branch", NewBranch(new_branch), reply=Branch).name
    branch = client.request("POST", f"{url}/commit", NewCommit(message, _seen(files), name), reply=Branch)
    click.echo(printable(f"Committed {branch.head[:8]} to {branch.name}."))


@click.command()
@id_argument
@branch_option
@yes_option
def push(conversation_id: str, new_branch: str | None, yes: bool) -> None:
    """Push the conversation's branch. It is never forced."""
    client, _, url = open_conversation(conversation_id)
    branch = client.request("GET", f"{url}/branch", reply=Branch)
    _list_commits(branch, branch.unpushed)
    where = f"{new_branch or branch.name} at {branch.remote or 'no remote'}"
    confirm(yes, printable(f"This pushes {_count(branch.unpushed, 'commit')} to {where}."))
    if new_branch:
        seen, branch = branch, client.request("POST", f"{url}/branch", NewBranch(new_branch), reply=Branch)
        if (branch.head, branch.remote) != (seen.head, seen.remote):
            raise ConflictError("Nothing was pushed, since the branch changed after you saw it. Run this again.")
    client.request("POST", f"{url}/push", NewPush(branch.version))
    click.echo(printable(f"Pushed {branch.head[:8]} to {branch.name}."))


def _at_forge(conversation_id: str) -> tuple[Client, Branch, ForgeView]:
    client, _, url = open_conversation(conversation_id)
    branch = client.request("GET", f"{url}/branch", reply=Branch)
    if not branch.remote or not branch.name:
        raise ConflictError("A pull request needs a branch and a remote, and this working tree lacks one.")
    query = {"remote": branch.remote, "upstream": branch.upstream, "branch": branch.name}
    return client, branch, client.request("GET", PULL_REQUESTS, reply=ForgeView, **query)


@click.command("pull-request")
@id_argument
@click.option("--title", help="By default, the subject of the branch's first commit.")
@click.option("--body", help="By default, the body of a lone commit, or else the list of commits.")
@click.option("--base", metavar="BRANCH", help="The branch to merge into, if not the default one.")
@click.option("--draft", is_flag=True, help="Mark it as not ready for review.")
@yes_option
def pull_request(
    conversation_id: str, title: str | None, body: str | None, base: str | None, draft: bool, yes: bool
) -> None:
    """Open a pull request for the conversation's branch, once that is pushed, and print its link."""
    client, branch, view = _at_forge(conversation_id)
    commits, base = branch.commits[::-1], base or view.default_branch
    title = title or (commits[0].subject if commits else branch.name)
    if body is None:
        body = commits[0].body if len(commits) == 1 else "\n".join(f"- {each.subject}" for each in commits)
    confirm(yes, printable(f"This opens {title!r}, from {branch.name} into {base} of {view.repository}."))
    new = NewPullRequest(branch.remote, branch.name, title, body, branch.upstream, base, draft, branch.head)
    opened = client.request("POST", PULL_REQUESTS, new, reply=ForgeView).pull_request
    click.echo(printable(opened.url if opened else ""))


@click.command()
@id_argument
@json_option
def checks(conversation_id: str, as_json: bool) -> None:
    """Show the branch's pull request and its checks. Ends with 1 if one failed or is unread, and 8 while one runs."""
    _, branch, view = _at_forge(conversation_id)
    if not (pull := view.pull_request):
        raise NotFoundError(f"{branch.name} has no pull request. Open one with `roost conversation pull-request`.")
    if as_json:
        print_json(view)
    else:
        click.echo(printable(f"#{pull.number} {pull.title} ({pull.state})  {pull.url}"))
        if view.checks:
            print_table(("CHECK", "STATE", "LINK"), [(each.name, each.state, each.url) for each in view.checks])
        elif not view.checks_problem:
            click.echo("It has no checks.")
    if pull.commit != branch.head:
        click.echo(printable(f"These are of {pull.commit[:8]}, and the machine is at {branch.head[:8]}."), err=True)
    if view.checks_problem:
        click.echo(printable(view.checks_problem), err=True)
    states = {each.state for each in view.checks}
    sys.exit(1 if "failed" in states or view.checks_problem else STILL_RUNNING if "running" in states else 0)


COMMANDS = (discard, commit, push, pull_request, checks)
