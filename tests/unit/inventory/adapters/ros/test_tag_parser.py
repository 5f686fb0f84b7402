from types import SimpleNamespace as Message

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundsman.inventory.adapters.ros.tag_parser import TagParser

EPC = "3034257BF400B78000000001"


@pytest.mark.parametrize(
    "message",
    [
        Message(data=f"\n{EPC.lower()}, -51.5, 2\n"),
        Message(data=f'[{{"epc": "{EPC}", "rssi": -51.5, "antenna": 2}}]'),
        Message(epc=list(bytes.fromhex(EPC)), rssi=-51.5, antenna=2),
    ],
)
def test_text_json_and_field_messages_give_the_same_read(message):
    assert TagParser("/tags").parse_message(message) == [(EPC, -51.5, 2)]


@given(st.sampled_from(["", "{", "[", f"{EPC},"]), st.text())
def test_arbitrary_text_does_not_raise(prefix, text):
    parser = TagParser("/tags")
    assert len(parser.parse_message(Message(data=prefix + text))) == parser.accepted_count


def test_invalid_line_does_not_affect_other_lines():
    parser = TagParser("/tags")
    assert parser.parse_message(Message(data=f"ABC,-50\n{EPC},-51,1.0,12:00:01")) == [(EPC, -51, 1)]
    assert (parser.accepted_count, parser.rejected_count) == (1, 1)
