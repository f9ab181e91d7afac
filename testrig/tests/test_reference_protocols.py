"""What the vectors and the differential leave out of IEC 101 and transparent mode."""

import pytest
from test_reference import MS

from sspp_rig.reference import PayloadProtocol, iec101, stream
from sspp_rig.reference.framer import Framer


@pytest.mark.parametrize(
    ("frame", "is_request"),
    [("10 5b 01 5c 16", True), ("10 44 01 45 16", False), ("10 0b 01 0c 16", False), ("e5", False)],
)
def test_what_a_single_character_may_answer(frame, is_request):
    assert iec101.is_request(bytes.fromhex(frame)) == is_request


def test_the_framer_takes_no_single_character_from_a_broken_frame():
    framer = Framer(PayloadProtocol.IEC101, MS)
    assert framer.feed(bytes.fromhex("10 5b e5 00 16"), 10 * MS) == []
    assert framer.feed(b"\xe5\xa2", 20 * MS) == [b"\xe5", b"\xa2"]


def test_a_stream_is_cut_when_a_payload_is_full_and_at_a_silence():
    cutter = stream.Cutter(char_ns=MS, silence_ns=4 * MS)
    assert cutter.feed(bytes(1025), 9000 * MS) == [b"\xff" + bytes(1024)]
    assert cutter.feed(b"ab", 9002 * MS) == []
    assert cutter.feed(b"c", 9043 * MS) == [b"\0\0ab"]
    assert cutter.feed(b"", 9047 * MS) == [b"\x0ac"]
