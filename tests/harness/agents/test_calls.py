"""An agent's edit is shown, and ruled on, with every file that it names."""

import pytest
from acp import schema

from roost_harness.agents.calls import Call


def edit(diffs, locations):
    content = [{"type": "diff", "path": path, "oldText": "old", "newText": "new"} for path in diffs]
    news = {"toolCallId": "1", "kind": "edit", "content": content, "locations": [{"path": each} for each in locations]}
    call = Call("1")
    call.update(schema.ToolCallUpdate.model_validate(news))
    return call


@pytest.mark.parametrize("diffs", [["/app/a.py"], ["/app/a.py", "/app/b.py"]])
def test_a_file_without_a_diff_is_shown_and_no_rule_for_a_path_covers_the_call(diffs):
    call = edit(diffs, [*diffs, "/app/other/a.py"])
    name, given = call.as_tool()
    assert (name, given["paths"], len(given["edits"])) == ("patch", ["/app/other/a.py"], len(diffs))
    assert "/app/other/a.py" in given["title"]
    assert call.as_request("/app") is None


@pytest.mark.parametrize("locations", [[], ["/app/a.py", "/app/a.py"], ["./a.py"]])
def test_the_place_of_the_diff_itself_is_no_other_file(locations):
    call = edit(["/app/a.py"], locations)
    assert (call.as_tool()[0], call.as_request("/app").path) == ("edit", "/app/a.py")
