"""The rig's own DNP3 and Modbus frames."""

import cProfile
import random

from sspp_rig import frames
from sspp_rig.reference import scada


def test_frames_of_every_length_agree_with_the_reference():
    for length in range(frames.DNP3_MAX_DATA_LEN + 1):
        data = random.Random(length).randbytes(length)
        fields = bytes([5 + length, 0xC4, 10, 0, 1, 0]) + data
        assert frames.dnp3(0xC4, 10, 1, data) == scada.dnp3_frame(fields)
        assert frames.modbus(data) == scada.rtu_frame(data)


def test_a_crc_makes_no_call_for_each_byte():
    def calls(length):
        with cProfile.Profile() as profile:
            frames.modbus(bytes(length))
            frames.dnp3(0xC4, 10, 1, bytes(length))
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(16) == calls(1)


def test_the_rigs_frames_match_known_ones():
    read = frames.dnp3(0xC4, 10, 1, bytes.fromhex("c0c1013c0106"))
    assert read.hex() == "05640bc40a000100acd1c0c1013c0106f973"
    assert frames.first_dnp3_frame(read + read[:1]) == read
    assert frames.modbus(bytes.fromhex("110300640002")).hex() == "1103006400028744"
