"""Where the document lets implementations differ, and how the comparison keeps away.

| Choice                       | Here                                                              |
|------------------------------|-------------------------------------------------------------------|
| When to send OPN or BEG      | OPN goes when the script says, and BEG before anything else       |
| The rate of ACKs             | OPNs arrive far enough apart for `ssppd` to answer each           |
| The rate of ERRs             | One that closely follows another may be left out                  |
| Which new session id         | The reference's, which the Rust takes if it finds it allowed      |
| How many messages are kept   | Replays and ERRs are of the last `RECENT_MESSAGES`                |
| OPNs answered before our CLS | Not replayed after it, since they may have been forgotten         |
| Holding frames after ERR 1   | Nothing is sent on that session for `HOLD_NS`                     |
| Logging ERR 2 and 3          | Not compared, and nor is the reason for any refusal               |
| Long Modbus frames, LF alone | The payload is compared, but not whether it is a frame            |
| A long form by choice        | Not sent on a numbered session, where its timestamp may lag       |
| Rounding "too early"         | A group's sender sends no lagging timestamp for                   |
|                              | `TIMESTAMP_LAG_NS` after a broadcast or a new session             |
| A group given to its sender  | Not done                                                          |
| Where a faulty message ends  | An end marker goes between an open message and a fragment         |
| A whole BEG ahead of a DTA   | `sspp-sim play` sends only the DTA, so the fragments all go       |
|                              | before one that the previous session cannot carry                 |
| When a message in fragments  | Its next fragment is asked for as soon as it is too old           |
| is found to be too old       |                                                                   |
| A tag checked ahead of the   | Only with references and differences, which then always have that |
| end marker                   | marker, and come in one part. Its time is not counted             |
| Early release                | Neither side does it                                              |
"""

import re
from copy import deepcopy
from dataclasses import replace

from ...reference import PayloadProtocol, Settings, link, scada
from ...reference.decoder import Decoder
from ...reference.settings import NS_PER_MS, NS_PER_S
from ..drafts import Draft

RECENT_MESSAGES = 16
HOLD_NS = 60 * NS_PER_S
TIMESTAMP_LAG_NS = 260 * NS_PER_MS

_LONGEST_ACK_OCTETS = 91
_ERR_OCTETS = 48
_LONGEST_COMMON_FRAME_OCTETS = 1024
_BEFORE_FRAGMENT = re.compile(rb"(?=\xfa[\xe0\xe1])")


def _answer_interval_ns(settings: Settings, octets: int) -> int:
    return max(NS_PER_S, 20 * octets * settings.char_ns)


def ack_interval_ns(settings: Settings) -> int:
    return _answer_interval_ns(settings, _LONGEST_ACK_OCTETS)


def err_interval_ns(settings: Settings) -> int:
    return _answer_interval_ns(settings, _ERR_OCTETS)


def with_fragments_outside_messages(decoder: Decoder, line: bytes) -> bytes:
    head, *rest = _BEFORE_FRAGMENT.split(line)
    if rest:
        decoder = deepcopy(decoder)
        decoder.feed(head)
    for octets in rest:
        ended = link.EOM * decoder.is_in_message + octets
        decoder.feed(ended)
        head += ended
    return head


def with_end_marker_after_tag(draft: Draft, line: bytes) -> bytes:
    whole = replace(draft, tag_octets=None).line()
    return line if whole in line else line.replace(whole.removesuffix(link.EOM), whole)


def frame_is_open_to_choice(protocol: PayloadProtocol, payload: bytes) -> bool:
    if not protocol.is_modbus:
        return False
    if len(payload) > _LONGEST_COMMON_FRAME_OCTETS - 2:
        return True
    text = scada.seven_bits(payload)
    lacks_cr = text.startswith(b":") and text.endswith(b"\n") and not text.endswith(b"\r\n")
    return protocol is PayloadProtocol.MODBUS_ASCII and lacks_cr
