"""Puts reviewing and shipping together."""

from roost_server.conversations.conversations import Conversations
from roost_server.egress.part import EgressPart
from roost_server.http.feed import Feed
from roost_server.http.router import Router
from roost_server.machines.machines import Machines
from roost_server.review.git_routes import GitRoutes
from roost_server.review.pull_routes import PullRequestRoutes
from roost_vm.tasks import Tasks


def build(
    tasks: Tasks, feed: Feed, router: Router, machines: Machines, conversations: Conversations, egress: EgressPart
) -> None:
    router.add(GitRoutes(conversations, machines))
    router.add(PullRequestRoutes(egress.egress, egress.secrets, feed, tasks))
