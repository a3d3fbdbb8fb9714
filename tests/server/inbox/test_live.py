"""Live text."""

from hypothesis import given
from hypothesis import strategies as st

from roost_server.inbox.live import MAX_CHARS, LiveText
from roost_vm.link.messages.agent_events import Delta

pieces = st.tuples(st.sampled_from(["a", "é", "🙂"]), st.sampled_from([1, 3, 20_000]), st.sampled_from(["one", "two"]))


@given(st.lists(pieces, min_size=1, max_size=8))
def test_a_client_that_applies_each_delta_has_the_servers_bounded_text(pieces):
    live, copy = LiveText(), b""
    for character, count, call_id in pieces:
        delta = live.add(Delta("output", character * count, call_id=call_id))
        copy = copy[: 2 * delta.offset] + delta.text.encode("utf-16-le")
    assert copy.decode("utf-16-le") == live.text("output")
    assert 0 < len(live.text("output")) <= MAX_CHARS["output"]
