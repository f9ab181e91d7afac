"""The values between a message's inputs and its octets, for finding where a module goes wrong."""

from ...reference import Module, control, keys
from ...reference.fragments import Part, parse
from ...reference.header import split_header
from ...reference.keys import Keys
from ...reference.link import LinkMessage
from ..drafts import decode
from ..spec import Json

NAMES = ("body", "control_keys", "session_keys", "stamp_ms", "group_keys")


def _joined(session_keys: Keys) -> str:
    return (session_keys.counter_key + session_keys.block_key + session_keys.mac_key).hex()


def intermediates(sender: Module, to: int, send: str, line: bytes) -> Json:
    """Of the message that this module has just sent."""
    peer, own = sender.peers[to], sender.settings.address
    if send == "broadcast":
        assert sender.group is not None
        time_ms = sender.group.last_broadcast_ms
        group_keys = keys.broadcast_keys(sender.settings.suite, sender.group.secret, time_ms, own)
        return {"stamp_ms": time_ms % 2**32, "group_keys": _joined(group_keys)}
    if send.endswith("DTA"):
        session = peer.sending_session()
        assert session is not None
        return {"stamp_ms": session.last_timestamp_ms}
    if "fragment" in send or send in ("token", "alarm report"):
        fragment = parse(line[1], line[2:])
        if fragment is None or fragment.part is not Part.FIRST or peer.outgoing is None:
            return {}
        content = peer.outgoing.content
    else:
        message = decode(line)
        assert isinstance(message, LinkMessage)
        content = message.content
    header, ciphertext = split_header(content)
    found: Json = {
        "body": control.crypt_control(peer.key, header, ciphertext).hex(),
        "control_keys": control.control_keys(peer.key, header).hex(),
    }
    if send == "ACK":
        offer = peer.offers[-1]
        found["session_keys"] = {
            f"from {to}": _joined(offer.receive_keys),
            f"from {own}": _joined(offer.send_keys),
        }
    return found
