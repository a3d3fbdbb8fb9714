"""What a client is told about a body of the wrong shape."""

from typing import Annotated, Literal

import msgspec
import pytest
from msgspec import Meta

from roost_server.http.routing import decode_json
from roost_vm.errors import RoostError


class Body(msgspec.Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=3, pattern="^[a-z]*$")]
    seconds: Annotated[float, Meta(gt=0, le=60)] | None = None
    hosts: Annotated[list[str], Meta(max_length=2)] = []
    mode: Literal["ask", "auto"] = "ask"


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"name": ""}, "The field `name` cannot be empty."),
        ({"name": "long"}, "The field `name` must have at most 3 characters."),
        ({"name": "A"}, "The field `name` has a character that it cannot hold, or is not in the form that it needs."),
        ({"name": 1}, "The field `name` must be text."),
        ({}, "The field `name` is needed."),
        ({"nome": "a"}, "There is no field `nome`."),
        ({"seconds": 0}, "The field `seconds` must be more than 0."),
        ({"seconds": 61}, "The field `seconds` must be at most 60."),
        ({"seconds": "1"}, "The field `seconds` must be a number."),
        ({"hosts": ["a", "b", "c"]}, "The field `hosts` must have at most 2 entries."),
        ({"hosts": [1]}, "The field `hosts[0]` must be text."),
        ({"mode": "never"}, "The field `mode` cannot be 'never'."),
        ([], "The request must be an object."),
    ],
)
def test_the_reason_is_a_plain_sentence(given, said):
    with pytest.raises(RoostError) as raised:
        decode_json(msgspec.json.encode(given), Body)
    assert str(raised.value) == said
