"""`roost conversations`, `roost failures`, `roost approve` and `roost webhook`."""

import itertools
import time
from collections.abc import Iterator
from urllib.parse import quote

import click

from roost_harness.console import particulars
from roost_harness.listing import standing
from roost_harness.text import printable
from roost_server.agent.shapes import Webhook
from roost_server.cli.archive import print_hits
from roost_server.cli.client import Client
from roost_server.cli.printing import print_table
from roost_server.conversations.shapes import Failures
from roost_vm.errors import NotFoundError
from roost_vm.link.messages.agent_chat import Approval, Conversation

PAGE_CONVERSATIONS = 100
MODES = click.Choice(["ask", "edits", "auto"])


def local_time(moment: float) -> str:
    return time.strftime("%a %Y-%m-%d %H:%M %Z", time.localtime(moment))


def _pages(client: Client) -> Iterator[Conversation]:
    """Each conversation once. One that becomes active meanwhile moves to the top, so that is read again at the end."""
    seen = set[str]()

    def unseen(after: str | None) -> list[Conversation]:
        query = {"limit": PAGE_CONVERSATIONS, "after": after}
        page = client.request("GET", "/api/v1/conversations", reply=list[Conversation], **query)
        fresh = [each for each in page if each.id not in seen]
        seen.update(each.id for each in fresh)
        return fresh

    yield from (page := unseen(None))
    while len(page) == PAGE_CONVERSATIONS:
        yield from (page := unseen(f"{page[-1].updated_at},{page[-1].id}"))
    if len(seen) >= PAGE_CONVERSATIONS:
        yield from unseen(None)


@click.command()
@click.option(
    "--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the N last active, or the N latest hits."
)
@click.option("--search", metavar="TEXT", help="Find the titles and messages that have every word of this.")
def conversations(limit: int | None, search: str | None) -> None:
    """List your conversations, last active first, or search them."""
    if search is not None:
        print_hits(Client.from_environment(), search, limit)
        return
    for each in itertools.islice(_pages(Client.from_environment()), limit):
        click.echo(f"{each.id:16}  {standing(each):7}  {local_time(each.updated_at)}  {each.title}")


@click.command()
@click.argument("name", required=False)
def failures(name: str | None) -> None:
    """Show what has gone wrong in the turns of every user, or of NAME, latest first (admins only)."""
    client = Client.from_environment()
    if name and all(user["name"] != name for user in client.request("GET", "/api/v1/admin/users")):
        raise NotFoundError(f"There is no user named {name!r}.")
    rows = [
        (each.user_name, each.cause, each.count, local_time(each.last_at), each.description)
        for each in client.request("GET", "/api/v1/admin/failures", reply=list[Failures])
        if name in (None, each.user_name)
    ]
    if rows:
        print_table(("USER", "CAUSE", "TIMES", "LAST", "MEANING"), rows)
    else:
        click.echo("Nothing has failed.")


@click.command()
@click.argument("approval", required=False)
@click.argument("answer", nargs=-1)
@click.option("--deny", is_flag=True, help="Refuse it. ANSWER tells the agent why.")
@click.option("--always", is_flag=True, help="Also save the rule that the list shows.")
def approve(approval: str | None, answer: tuple[str, ...], deny: bool, always: bool) -> None:
    """Decide an APPROVAL, or ANSWER a question. With neither, list what waits for you."""
    client = Client.from_environment()
    if approval:
        body = {"allow": not deny, "always": always, "answer": " ".join(answer)}
        decided = client.request("POST", f"/api/v1/approvals/{quote(approval, safe='')}", body, reply=Approval)
        click.echo(f"{decided.state.capitalize()}: {decided.title}")
        return
    waiting = client.request("GET", "/api/v1/approvals", reply=list[Approval])
    for each in waiting:
        details = [
            *particulars(each).splitlines(),
            *each.options,
            *([f"--always: {each.rule}"] if each.rule else []),
        ]
        click.echo(printable("\n    ".join([f"{each.id}  {each.title}", *details])))
    if not waiting:
        click.echo("Nothing waits for you.")


@click.command()
@click.option("--new", is_flag=True, help="Turn it on with a new token, which ends the old one.")
@click.option("--off", is_flag=True, help="Turn it off.")
@click.option("--mode", type=MODES, help="What needs your approval in its turns. A new webhook starts in ask.")
@click.option("--agent", metavar="NAME", help="The agent that answers it.")
@click.option("--machine", metavar="NAME", help="The machine that it works in from now on.")
def webhook(new: bool, off: bool, mode: str | None, agent: str | None, machine: str | None) -> None:
    """Your webhook, which turns a POST into a message to your agent."""
    client = Client.from_environment()
    if off:
        client.request("DELETE", "/api/v1/webhook")
    if agent or machine:  # First, or a refusal would cost the old token and hide the new one.
        client.request("PATCH", "/api/v1/webhook", {"agent": agent, "machine": machine})
    hook = client.request("POST" if new and not off else "GET", "/api/v1/webhook", reply=Webhook)
    if mode:
        client.request("PATCH", "/api/v1/webhook", {"mode": mode})
    if hook.token:
        click.echo(f"curl -H 'Authorization: Bearer {hook.token}' --data-binary 'Your message' {hook.url}")
    else:
        click.echo(
            f"On, at {hook.url}, for the agent {hook.agent} in the mode {mode or hook.mode}."
            if hook.enabled
            else "Off. Turn it on with `roost webhook --new`."
        )
