"""What can be done to broadcasts with all that one field unit is given."""

import os
from dataclasses import dataclass

from sspp_rig.reference import GroupKind, data, proof
from sspp_rig.reference.compact import CompactMessage, Form
from sspp_rig.reference.decoder import Decoder
from sspp_rig.reference.header import Header, data_header, split_header
from sspp_rig.reference.keys import broadcast_keys
from sspp_rig.reference.link import LinkMessage
from sspp_rig.reference.settings import BROADCAST_ADDRESS


@dataclass(frozen=True)
class Captured:
    header: Header
    body: bytes
    proof: bytes
    """In a plain group, the suite's tag."""


class Attacker:
    """Keeps the group that the reference holds now. The group clock must be below 2^32 ms."""

    def __init__(self, reference):
        (master,) = reference.peers.values()
        self.group = master.current.group
        self._master, self._pack = master.address, reference.pack
        self._suite, self._tag_octets = reference.settings.suite, reference.settings.data_tag_octets

    def capture(self, stream):
        """The last broadcast in what the master unit has sent."""
        for message in reversed(Decoder(compact_suite=True).feed(stream)):
            if isinstance(message, CompactMessage) and message.start == Form.LONG:
                header, rest = split_header(message.octets)
            elif isinstance(message, LinkMessage):
                header, rest = split_header(message.content + message.tag)
            else:
                continue
            if header.destination != BROADCAST_ADDRESS:
                continue
            if self.group.kind is GroupKind.SHARED:
                return Captured(header, rest[: -self._tag_octets], rest[-self._tag_octets :])
            return Captured(header, *proof.split_proof(self.group.kind, rest, self._tag_octets))
        raise AssertionError("the master unit has sent no broadcast")

    def reads(self, captured, frame):
        """Whether its secret turns the broadcast into this frame, whatever the group's id."""
        return self._encrypt(captured.header, frame) == captured.body

    def forge(self, way, frame, genuine, later_ms, group_id):
        """Timestamped just after a genuine broadcast, so that it is neither a replay nor ahead."""
        timestamp_ms = genuine.header.timestamp_ms + later_ms
        header = data_header(BROADCAST_ADDRESS, self._master, group_id, timestamp_ms)
        body = self._encrypt(header, frame)
        return data.frame_with_proof(self._suite, header, body, way(self, header, body, genuine))

    def _keys(self, header):
        return broadcast_keys(self._suite, self.group.secret, header.timestamp_ms, self._master)

    def _encrypt(self, header, frame):
        return data.encrypt_payload(self._suite, self._keys(header), header, self._pack(frame))

    # The ways to end a forgery

    def no_proof(self, header, body, genuine):
        content = header.encode() + body
        return data.data_tag(self._suite, self._keys(header), content, self._tag_octets)

    def own_tag_in_every_slot(self, header, body, genuine):
        is_per_site = self.group.kind is GroupKind.PER_SITE
        # The other kinds give it no site key, and show it no count of slots.
        keys = [self.group.site_key] * genuine.proof[-1] if is_per_site else [self.group.secret] * 3
        text = proof.proof_text(header.timestamp_ms, header, body)
        return proof.per_site_proof(keys, text, self._tag_octets)

    def own_signature(self, header, body, genuine):
        return proof.Signer(os.urandom).sign(proof.proof_text(header.timestamp_ms, header, body))

    def genuine_proof(self, header, body, genuine):
        return genuine.proof


FORGERIES = (
    Attacker.no_proof,
    Attacker.own_tag_in_every_slot,
    Attacker.own_signature,
    Attacker.genuine_proof,
)
