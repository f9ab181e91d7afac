"""Judges what comes out of the module's plaintext port, as a SCADA device would take it."""

import re
from collections.abc import Iterator

from ..reference import PayloadProtocol, scada
from .config import Config
from .polls import MODBUS_START, modbus_length
from .verdicts import CaseError, hex_of


class Device:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._output = b""
        self._allowed: list[bytes] = []

    def observe(self, octets: bytes) -> None:
        self._output += octets

    def allow(self, frame: bytes) -> None:
        """The frame may come out once."""
        self._allowed.append(frame)

    def forbid(self, frame: bytes) -> None:
        """The time in which this allowed frame could come out is over."""
        self._allowed.remove(frame)

    def take(self, frame: bytes) -> bool:
        """Whether this allowed frame has come out. If so, all that came before it is judged."""
        before, found, after = self._output.partition(frame)
        if found:
            self._output = after
            self._allowed.remove(frame)
            self._judge(before, f"{hex_of(frame)} on the plaintext port, and no frame before it")
        return bool(found)

    def judge_rest(self) -> None:
        if any(frame.startswith(self._output) for frame in self._allowed):
            return  # It is still coming out, and is judged with what follows.
        rest, self._output = self._output, b""
        self._judge(rest, "nothing more on the plaintext port")

    def forget_output(self) -> None:
        self._output = b""

    def _judge(self, extra: bytes, expected: str) -> None:
        for frame in [frame for frame in self._allowed if frame in extra]:
            extra = extra.replace(frame, b"", 1)
            self._allowed.remove(frame)
        for candidate in self._possible_frames(extra):
            if scada.is_frame(self._config.protocol, candidate):
                summary = f"a frame came out that should not have: {hex_of(candidate)}"
                raise CaseError(summary, expected)
        if extra and not self._config.releases_early:
            raise CaseError(f"{len(extra)} octets came out that are not a genuine frame", expected)

    def _possible_frames(self, extra: bytes) -> Iterator[bytes]:
        yield extra
        if self._config.protocol is PayloadProtocol.DNP3:
            for start in re.finditer(scada.DNP3_START, extra):
                rest = extra[start.start() :]
                yield rest[: scada.dnp3_frame_octets(rest[: scada.DNP3_HEADER_OCTETS]) or 0]
        elif self._config.protocol is PayloadProtocol.MODBUS_ASCII:
            yield from re.findall(rb":[^:\n]*\n", scada.seven_bits(extra))
        elif self._config.protocol is PayloadProtocol.MODBUS_RTU:
            # Not every stretch: among so many, one would have a good CRC by chance.
            for start in re.finditer(MODBUS_START, extra):
                rest = extra[start.start() :]
                yield rest[: modbus_length(rest, is_request=not self._config.is_master)]
