"""Two ser2net processes joined by TLS: master, ser2net, relay, line, relay, ser2net, RTU.

Both connect to a relay, so neither listens on any port. Each frame is one TLS record. Smaller
records would start a long frame sooner, but with gaps, which Modbus forbids.
"""

import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..binaries import CHECKOUT_TARGET, output_of, running
from ..cable import BITS_PER_CHARACTER, Cable
from ..devices import Devices, open_devices
from ..errors import PATIENCE_S, RigError, wait_until
from ..frames import Exchange
from . import tls
from .relay import LOOPBACK, relay

# The silence that ends a frame: ser2net's own defaults, and less than Modbus's 3.5 characters.
QUIET_CHARACTERS, _MIN_QUIET_US = 2, 1000
_BUFFER_LEN = 1024
_HANDSHAKE_CHARACTERS = 3000
_GREETING = b"?"
# Left alone, ser2net sends what it has after 20 ms or 64 bytes, and pays for a record each time.
_CONFIG = """\
connection: &link
  accepter: conacc,ssl(mode={mode},key=key.pem,cert=cert.pem,CA=cert.pem),
    tcp(nodelay),{host},{tcp_port}
  connector: serialdev,{serial_port},{baud}n81,local
  options:
    chardelay: true
    chardelay-scale: 1
    chardelay-min: {quiet_us}
    chardelay-max: {longest_us}
    dev-to-net-bufsize: {buffer_len}
    net-to-dev-bufsize: {buffer_len}
"""


def find_program(name: str) -> str:
    places = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", str(CHECKOUT_TARGET)])
    if (path := shutil.which(name, path=places)) is None:
        raise RigError(f"cannot find {name}: run `./setup.sh compare`, or put it on the PATH")
    return path


def version() -> str:
    """Fails if a program that the link needs is missing."""
    find_program("openssl")
    return output_of(find_program("ser2net"), "-v").strip().rpartition(" ")[2]


@dataclass(frozen=True)
class TlsLink:
    devices: Devices
    line: Cable

    def carried_whole(self, exchange: Exchange) -> bool:
        """Whether each frame took one record, since the last call. Fails if one was in clear."""
        streams = [self.line.carried(end) for end in self.line.ends]
        self.line.forget()
        if any(frame in stream for frame, stream in zip(exchange, streams, strict=True)):
            raise RigError("ser2net put a frame on the line unencrypted")
        kinds = list(map(tls.record_types, streams))
        return kinds == [[tls.APPLICATION_DATA]] * 2


def _make_certificate(folder: Path) -> None:
    """On an elliptic curve, because the handshake too has to cross the slow line."""
    request = "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -x509 -days 1"
    files = ("-keyout", folder / "key.pem", "-out", folder / "cert.pem")
    output_of(find_program("openssl"), *request.split(), "-subj", "/CN=sspp-rig", *files)


@contextmanager
def _ser2net(
    config: Path, mode: str, serial_port: str, tcp_port: int, baud: int
) -> Iterator[subprocess.Popen[bytes]]:
    character_us = 1e6 * BITS_PER_CHARACTER / baud
    config.write_text(
        _CONFIG.format(
            mode=mode,
            host=LOOPBACK,
            tcp_port=tcp_port,
            serial_port=serial_port,
            baud=baud,
            quiet_us=max(round(QUIET_CHARACTERS * character_us), _MIN_QUIET_US),
            longest_us=round(_BUFFER_LEN * character_us),
            buffer_len=_BUFFER_LEN,
        )
    )
    # In the foreground, and with no lock file outside the folder.
    command = [find_program("ser2net"), "-d", "-u", "-c", config.name]
    with config.with_suffix(".log").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        with running(command, cwd=config.parent, **streams) as process:
            yield process


@contextmanager
def tls_link(baud: int, stop: threading.Event) -> Iterator[TlsLink]:
    """Once its handshake is over, and the line is idle."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sspp-rig-")))
        _make_certificate(folder)
        near, line, far = (stack.enter_context(closing(Cable(baud))) for _ in range(3))
        ends = {"server": (far.a, line.b), "client": (near.b, line.a)}
        processes = []
        for mode, (serial_port, line_port) in ends.items():
            tcp_port = stack.enter_context(relay(line_port))
            ser2net = _ser2net(folder / f"{mode}.yaml", mode, serial_port, tcp_port, baud)
            processes.append(stack.enter_context(ser2net))

        def greet(sender: Cable, from_end: str, receiver: Cable, unit_end: str) -> None:
            def has_come() -> bool:
                if any(process.poll() is not None for process in processes):
                    raise RigError("ser2net ended")
                return _GREETING in receiver.carried(unit_end)

            sender.inject(from_end, _GREETING)
            limit_s = PATIENCE_S + _HANDSHAKE_CHARACTERS * BITS_PER_CHARACTER / baud
            wait_until(has_come, "ser2net's TLS handshake", limit_s, stop)

        try:
            # The answer follows the server's session tickets, so nothing is then left to send.
            greet(near, "a", far, "a")
            greet(far, "b", near, "b")
        except RigError as error:
            logs = " ".join(path.read_text() for path in sorted(folder.glob("*.log")))
            raise RigError(f"{error}: {logs.strip() or 'it logged nothing'}") from None
        for end in line.ends:
            if tls.record_types(line.carried(end))[:1] != [tls.HANDSHAKE]:
                raise RigError("ser2net did not begin with a TLS handshake")
        line.forget()
        yield TlsLink(stack.enter_context(open_devices(near.a, far.b)), line)
