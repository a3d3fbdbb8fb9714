"""What goes to an agent with its waiting messages: the time, and the images that are attached."""

import time
from collections.abc import Sequence

from roost_harness import prompts
from roost_harness.contract import Workspace
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent import Assignment
from roost_vm.link.messages.agent_events import Delivered, Image, Message
from roost_vm.link.messages.agent_workspace import ViewFile

MAX_IMAGE_CHARS = 6_000_000
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


async def delivery_of(messages: Sequence[Message], assignment: Assignment, workspace: Workspace) -> Delivered:
    notes = [prompts.time_note(time.time(), assignment.time_zone)]
    images: list[Image] = []
    for path in (path for each in messages for path in each.attachments if path.lower().endswith(IMAGE_SUFFIXES)):
        try:
            image = (await workspace.view_file(ViewFile(assignment.directory, path))).image
        except RoostError as error:
            notes.append(str(error))
            continue
        if image and sum(len(each.data) for each in (*images, image)) > MAX_IMAGE_CHARS:
            notes.append(f"{path} is not shown, to keep this message small. Use `read` to see it.")
        elif image:
            images.append(image)
    return Delivered([message.id for message in messages], images, "\n".join(notes))
