from hypothesis import given, settings
from hypothesis import strategies as st

from ego_forecast_ros.messages.tf_stream import TF_TYPE, TfReader
from ego_forecast_ros.messages.typestore import STORE, messages

from helpers import at

NAMES = st.text("aé_9", max_size=9)


def serialised(names, stamp_ns, little_endian=True):
    edges = [
        messages.transform(messages.header(stamp_ns + index, parent), child, at(index, 2, stamp_ns % 7))
        for index, (parent, child) in enumerate(names)
    ]
    message = messages.make("tf2_msgs/TFMessage", transforms=edges)
    return bytes(STORE.serialize_cdr(message, TF_TYPE, little_endian=little_endian))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.lists(st.tuples(NAMES, NAMES), max_size=3), st.booleans()), max_size=3))
def test_publishers_in_turn_are_read_as_they_were_written(publishers):
    reader = TfReader()
    for stamp_ns in (5, 1_700_000_000_999_999_990):
        for names, little_endian in publishers:
            expected = [(*pair, stamp_ns + n, (n, 2, stamp_ns % 7, 0, 0, 0, 1)) for n, pair in enumerate(names)]
            assert reader.read(serialised(names, stamp_ns, little_endian)) == expected


def test_other_names_of_the_same_length_are_told_apart():
    reader = TfReader()
    assert [reader.read(serialised([("base", child)], 1))[0][1] for child in ("arm", "leg")] == ["arm", "leg"]


def test_a_damaged_message_reads_the_same_whatever_came_before():
    whole = serialised([("base", "arm"), ("arm", "tool0")], 1)
    reader = TfReader()
    reader.read(whole)
    for index in range(len(whole)):
        for data in (whole[:index], whole[:index] + b"\xff" + whole[index + 1 :]):
            assert repr(reader.read(data)) == repr(TfReader().read(data))
