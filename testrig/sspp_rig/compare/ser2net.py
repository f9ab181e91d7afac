"""Two ser2net processes joined by TLS: master, ser2net, relay, line, relay, ser2net, RTU.

Both connect to a relay, so neither listens on any port.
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

from ..binaries import CHECKOUT_TARGET
from ..cable import BITS_PER_CHARACTER, Cable
from ..errors import PATIENCE_S, RigError, wait_until
from ..stopwatch import Exchange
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


def _find(name: str) -> str:
    places = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", str(CHECKOUT_TARGET)])
    if (path := shutil.which(name, path=places)) is None:
        raise RigError(f"cannot find {name}: run `./setup.sh compare`, or put it on the PATH")
    return path


def _output_of(name: str, *arguments: str, folder: Path | None = None) -> str:
    result = subprocess.run([_find(name), *arguments], cwd=folder, capture_output=True, text=True)
    if result.returncode != 0:
        raise RigError(f"{name} failed: {result.stderr.strip()}")
    return result.stdout


def version() -> str:
    """Fails if a program that the link needs is missing."""
    _find("openssl")
    return _output_of("ser2net", "-v").strip().rpartition(" ")[2]


@dataclass(frozen=True)
class TlsLink:
    master_port: str
    rtu_port: str
    line: Cable

    def carried_whole(self, exchange: Exchange) -> bool:
        """Whether each frame took one record, since the last call. Fails if one was in clear."""
        streams = [self.line.carried(end) for end in self.line.ends]
        self.line.forget()
        if any(frame in stream for frame, stream in zip(exchange, streams, strict=True)):
            raise RigError("ser2net put a frame on the line unencrypted")
        kinds = [[record.kind for record in tls.records(stream)] for stream in streams]
        return kinds == [[tls.APPLICATION_DATA]] * 2


def _make_certificate(folder: Path) -> None:
    """On an elliptic curve, because the handshake too has to cross the slow line."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    certificate = "-x509 -days 1 -subj /CN=sspp-rig -out cert.pem"
    _output_of("openssl", "req", *key.split(), *certificate.split(), folder=folder)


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
    command = [_find("ser2net"), "-d", "-u", "-c", config.name]
    with (
        config.with_suffix(".log").open("w") as log,
        subprocess.Popen(
            command, cwd=config.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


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
            if [record.kind for record in tls.records(line.carried(end))[:1]] != [tls.HANDSHAKE]:
                raise RigError("ser2net did not begin with a TLS handshake")
        line.forget()
        yield TlsLink(near.a, far.b, line)
