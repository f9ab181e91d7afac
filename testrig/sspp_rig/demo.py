"""`sspp-rig demo`: a real DNP3 poll through two daemons, and two attacks on it."""

import argparse
import random
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

from .dnp3_stack import Master, Outstation, dnp3_devices
from .errors import RigError, wait_until
from .frames import first_dnp3_frame
from .link import Link, open_link

_BAUD = 9600
_MASTER_TIMEOUT_S = 3
# How long the RTU's cable is watched after a refusal.
_WATCH_S = 0.3
_LABEL_WIDTH = 22
# Past the start marker and the header, even if some of that is escaped.
_PAYLOAD_OFFSET = 20
_ESC = 0xFA


def _show(label: str, value: bytes | str) -> None:
    text = (value.hex(" ") or "nothing") if isinstance(value, bytes) else value
    first, rest = f"  {label}".ljust(_LABEL_WIDTH), " " * _LABEL_WIDTH
    print(textwrap.fill(text, _LABEL_WIDTH + 72, initial_indent=first, subsequent_indent=rest))


def _require(condition: bool, failure: str) -> None:
    if not condition:
        raise RigError(failure)


def _poll(link: Link, master: Master, outstation: Outstation) -> bytes:
    """Returns the message that carried the request."""
    value = random.randrange(1, 30_000)
    link.forget_traffic()
    outstation.set_analog(0, value)
    readings = master.integrity_poll() or []
    # The master may follow up by confirming the event; the poll is the first frame.
    request = first_dnp3_frame(link.master_cable.carried("a"))
    delivered = first_dnp3_frame(link.rtu_cable.carried("a"))
    message = b"".join(link.data_messages_to_rtu()[:1])
    latest = {reading.index: round(reading.value) for reading in readings}.get(0)
    _show("the master sent", request)
    _show("the line carried", message)
    _show("the RTU got", delivered)
    _show("analog input 0", f"{value} at the RTU, {latest} at the master")
    _require(bool(request) and delivered == request, "the RTU did not get what the master sent")
    _require(bool(message) and request[2:] not in message, "the poll was not encrypted")
    _require(latest == value, "the master did not get the RTU's value")
    return message


def _with_one_bit_flipped(message: bytes) -> bytes:
    """Flips a payload bit, and leaves the message's framing whole."""
    for offset in range(_PAYLOAD_OFFSET, len(message)):
        flipped = message[offset] ^ 0x01
        if not {message[offset - 1], message[offset], flipped} & {_ESC, 0x05}:
            return message[:offset] + bytes([flipped]) + message[offset + 1 :]
    raise RigError("the message is too short to alter")


def _alter_a_poll(link: Link, master: Master) -> None:
    """Catches a poll on the line and passes it on altered, while it is still fresh."""
    link.line.cut("a")
    link.forget_traffic()
    with ThreadPoolExecutor() as background:
        poll = background.submit(master.class_1_poll)
        wait_until(link.data_messages_to_rtu, "the poll to reach the line")
        link.line.mend("a")
        _attack(link, _with_one_bit_flipped(link.data_messages_to_rtu()[0]), "bad MAC")
        _require(poll.result() is None, "the altered poll was answered")


def _attack(link: Link, message: bytes, refusal: str) -> None:
    link.forget_traffic()
    link.line.inject("a", message)
    log_line = link.field_unit.wait_for_log(refusal)
    time.sleep(_WATCH_S)
    received = link.rtu_cable.carried("a")
    _show("the line carried", message)
    _show("the RTU got", received)
    _show("the field unit says", log_line.partition("] ")[2])
    _require(not received, "the RTU got a message that should have been refused")


def _let_confirmation_cross(link: Link) -> None:
    wait_until(
        lambda: (
            len(link.data_messages_to_rtu()) == 2
            and link.rtu_cable.carried("a") == link.master_cable.carried("a")
        ),
        "the master's confirmation to reach the RTU",
    )


def run(_flags: argparse.Namespace | None = None) -> None:
    print(f"opendnp3 master - ssppd - {_BAUD} baud line - ssppd - opendnp3 outstation (suite 1)")
    with (
        open_link("dnp3", "1", _BAUD) as link,
        dnp3_devices(link.master_port, link.rtu_port, timeout_s=_MASTER_TIMEOUT_S) as devices,
    ):
        master, outstation = devices
        print("\n1. An integrity poll")
        recorded = _poll(link, master, outstation)
        _let_confirmation_cross(link)
        print("\n2. The next poll, with one bit changed on the line")
        _alter_a_poll(link, master)
        print("\n3. The first poll, recorded and sent again")
        _attack(link, recorded, "replayed")
        print("\n4. A good poll")
        _poll(link, master, outstation)
    print("\nBoth polls crossed unchanged, and both attacks were refused.")
