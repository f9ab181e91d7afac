"""Vectors for the inventory and change requests, which docs/vectors.json has no form for."""

import os

import pytest

from sspp_rig.reference import Settings, Suite
from sspp_rig.reference.changes import Setting, Step, request
from sspp_rig.reference.server import Server
from sspp_rig.reference.settings import NS_PER_S

COMPACT_10 = "02 0100008001 020000000a"

# For a server in each suite: seconds since its start, a request, and the response.
EXCHANGES = {
    "an inventory": (
        Suite.CTR,
        [
            (
                0,
                "07",
                "07 000000 00000000000000 6ce9fa36b89793b0 03 0100000001 020000000a 0400000e10",
            )
        ],
    ),
    "a trial is kept": (
        Suite.CTR,
        [
            (0, f"08 00 0000 {COMPACT_10}", "08 00 00"),
            (0, f"08 02 0000 {COMPACT_10}", "08 86 00"),
            (0, f"08 01 003c {COMPACT_10}", "08 01 00"),
            (1, "08 01 003c 01 0400000e11", "08 85 00"),
            (1, "08 00 0000 03 0200000008 020000000a 0100008001 ff", "08 02 00"),
            (2, f"08 02 0000 {COMPACT_10}", "08 03 00"),
            (99, f"08 01 003c {COMPACT_10}", "08 03 00"),
            (99, "08 01 003c 01 0100000001", "08 81 01"),
            (99, "08 01 003c 01 0200000009", "08 81 02"),
        ],
    ),
    "a try shortens a trial, and never lengthens it": (
        Suite.CTR,
        [
            (0, f"08 01 003c {COMPACT_10}", "08 01 00"),
            (1, f"08 01 0004 {COMPACT_10}", "08 02 00"),
            (4, f"08 01 003c {COMPACT_10}", "08 02 00"),
            (5, f"08 02 0000 {COMPACT_10}", "08 86 00"),
        ],
    ),
    "refusals in suite 1": (
        Suite.CTR,
        [
            (0, "08 01 003c 01 0100000002", "08 81 01"),
            (0, "08 01 003c 01 0100000007", "08 81 01"),
            (0, "08 01 003c 01 0100008001", "08 81 02"),
            (0, "08 01 003c 03 0400000001 0200000008 0100000003", "08 81 01"),
            (0, "08 01 003c 02 0100008001 0200000011", "08 82 02"),
            (0, "08 01 003c 01 020000000b", "08 82 02"),
            (0, "08 01 003c 01 0100001234", "08 82 01"),
            (0, "08 01 003c 01 0400000009", "08 82 04"),
            (0, "08 01 003c 00", "08 03 00"),
            (0, f"08 03 003c {COMPACT_10}", "82"),
            (0, "08 01 003c 01 ff00000001", "82"),
            (0, "08 01 003c 02 0100008001 02000000", "82"),
            (0, "08 01 003c", "82"),
        ],
    ),
    "verdicts in compact": (
        Suite.COMPACT,
        [
            (0, "08 00 0000 01 0100000001", "08 81 01"),
            (0, "08 00 0000 01 0100008003", "08 00 00"),
        ],
    ),
    "verdicts in 3-unkeyed": (
        Suite.UNKEYED,
        [
            (0, "08 00 0000 01 0100000007", "08 00 00"),
            (0, "08 00 0000 01 0100000002", "08 81 01"),
            (0, "08 00 0000 02 0100000003 0400000e11", "08 00 00"),
        ],
    ),
}


@pytest.mark.parametrize("name", EXCHANGES)
def test_the_server_responds_as_the_document_says(name):
    suite, exchanges = EXCHANGES[name]
    server = Server(Settings(2, suite), {1: bytes(range(32))}, os.urandom)
    for at_s, asked, response in exchanges:
        server.poll(at_s * NS_PER_S)
        found = server.respond(server.peers[1], bytes.fromhex(asked), at_s * NS_PER_S)
        assert found == bytes.fromhex(response), asked


def test_a_try_of_a_line_speed_is_encoded_as_the_document_says():
    encoded = request(Step.TRY, {Setting.LINE_BAUD: 19200}, limit_s=600)
    assert encoded == bytes.fromhex("08 01 0258 01 0e00004b00")
