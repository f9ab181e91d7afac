"""The reference's primitives against the same published answers as the Rust's.

The reference has no bare AES or HMAC, so each case goes in through the function that uses one.
"""

from pathlib import Path
from types import SimpleNamespace

import pytest

from sspp_rig.reference import Suite, control, data, keys
from sspp_rig.reference.header import data_header
from sspp_rig.reference.keys import Keys

ANSWERS = Path(__file__).parents[2] / "sspp" / "src" / "crypto" / "published_answers.txt"
HEADER = data_header(2, 1, 0x80, 250)


def cases(primitive):
    found = []
    for paragraph in ANSWERS.read_text().split("\n\n"):
        title, *lines = paragraph.splitlines()
        if title.startswith(f"{primitive}:"):
            pairs = (line.split(" =") for line in lines)
            values = {name: bytes.fromhex(value) for name, value in pairs}
            found.append(pytest.param(SimpleNamespace(**values), id=title))
    assert found
    return pytest.mark.parametrize("case", found)


@cases("aes-128-ecb")
def test_aes_blocks(case):
    session_keys = Keys(counter_key=bytes(16), block_key=case.key, mac_key=b"")
    # PE whitens before and after AES, and whitening twice changes nothing.
    plain, cipher = (data.whiten(session_keys, HEADER, text) for text in (case.input, case.output))
    assert data.pe_encrypt(session_keys, HEADER, plain) == cipher
    assert data.pe_decrypt(session_keys, HEADER, cipher) == plain


@cases("aes-128-ctr")
def test_ctr_of_data(case, monkeypatch):
    monkeypatch.setattr(data, "counter", lambda *_: case.counter)
    session_keys = Keys(counter_key=case.key, block_key=b"", mac_key=b"")
    assert data.whiten(session_keys, HEADER, case.input) == case.output
    assert data.whiten(session_keys, HEADER, case.output[:17]) == case.input[:17]


@cases("aes-128-ctr")
def test_ctr_of_control_messages(case, monkeypatch):
    monkeypatch.setattr(control, "control_keys", lambda *_: case.key)
    header = SimpleNamespace(sequence=case.counter[:14])
    # A body's count starts at 0, so the standard's first counter block is this far in.
    skipped = bytes(16 * int.from_bytes(case.counter[14:]))
    assert control.crypt_control(b"", header, skipped + case.input)[len(skipped) :] == case.output


@cases("hmac-sha-1")
def test_hmac_sha_1(case):
    assert data.data_tag(Suite.CTR, Keys(b"", b"", case.key), case.input) == case.output[:10]


@cases("hmac-sha-256")
def test_hmac_sha_256(case):
    tag = data.data_tag(Suite.COMPACT, Keys(b"", b"", case.key), case.input, len(case.output))
    assert tag == case.output


@cases("hkdf-sha-256")
def test_hkdf(case):
    assert keys.hkdf(case.salt, case.input, case.info, len(case.output)) == case.output


@cases("x25519")
def test_x25519(case):
    assert keys.x25519(case.key, case.input) == case.output


@cases("x25519-public-key")
def test_x25519_public_key(case):
    assert keys.public_share(case.key) == case.output
