"""A real Modbus RTU client and server, from libmodbus."""

import ctypes
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, c_char, c_char_p, c_int, c_uint8, c_uint16, c_uint32, c_void_p
from typing import Any

from .background import in_background
from .errors import STOP_CHECK_S, RigError

REGISTER_COUNT = 200
_UNIT = 17
_MAX_FRAME_LEN = 256
_CLIENT_TIMEOUT_S = 5

_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "new_rtu": (c_void_p, [c_char_p, c_int, c_char, c_int, c_int]),
    "set_slave": (c_int, [c_void_p, c_int]),
    "set_response_timeout": (c_int, [c_void_p, c_uint32, c_uint32]),
    "set_byte_timeout": (c_int, [c_void_p, c_uint32, c_uint32]),
    "set_indication_timeout": (c_int, [c_void_p, c_uint32, c_uint32]),
    "connect": (c_int, [c_void_p]),
    "flush": (c_int, [c_void_p]),
    "close": (None, [c_void_p]),
    "free": (None, [c_void_p]),
    "strerror": (c_char_p, [c_int]),
    "mapping_new": (c_void_p, [c_int, c_int, c_int, c_int]),
    "mapping_free": (None, [c_void_p]),
    "receive": (c_int, [c_void_p, POINTER(c_uint8)]),
    "reply": (c_int, [c_void_p, POINTER(c_uint8), c_int, c_void_p]),
    "read_bits": (c_int, [c_void_p, c_int, c_int, POINTER(c_uint8)]),
    "read_input_bits": (c_int, [c_void_p, c_int, c_int, POINTER(c_uint8)]),
    "read_registers": (c_int, [c_void_p, c_int, c_int, POINTER(c_uint16)]),
    "write_bit": (c_int, [c_void_p, c_int, c_int]),
    "write_register": (c_int, [c_void_p, c_int, c_uint16]),
    "write_registers": (c_int, [c_void_p, c_int, c_int, POINTER(c_uint16)]),
}


OnRequest = Callable[[bytes, "ctypes._Pointer[c_uint16]"], None]
"""Gets a request and the holding registers, before the reply is made from them."""


class _Mapping(ctypes.Structure):
    """`modbus_mapping_t`."""

    _fields_ = (("sizes", c_int * 8), ("others", c_void_p * 3), ("registers", POINTER(c_uint16)))


class ModbusError(RigError):
    """libmodbus's own words for a failure or an exception response."""


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libmodbus.so.5", use_errno=True)
    except OSError as error:
        raise RigError(f"cannot load libmodbus: install libmodbus5 ({error})") from None
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, f"modbus_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _call(name: str, *arguments: object) -> Any:
    result = getattr(_library(), f"modbus_{name}")(*arguments)
    if result == -1:
        raise ModbusError(_library().modbus_strerror(ctypes.get_errno()).decode())
    return result


def _timeval(time_s: float) -> tuple[int, int]:
    return divmod(round(time_s * 1e6), 1_000_000)


@contextmanager
def _connection(port: str, unit: int) -> Iterator[int]:
    # A pseudo-terminal ignores the speed.
    context = _call("new_rtu", port.encode(), 9600, b"N", 8, 1)
    with ExitStack() as stack:
        stack.callback(_call, "free", context)
        _call("set_slave", context, unit)
        _call("connect", context)
        stack.callback(_call, "close", context)
        yield context


class Client:
    def __init__(self, context: int, timeout_s: float) -> None:
        self._context = context
        self.set_timeout(timeout_s)

    def set_timeout(self, timeout_s: float) -> None:
        _call("set_response_timeout", self._context, *_timeval(timeout_s))

    def flush(self) -> None:
        """Drops what is left of a bad reply."""
        _call("flush", self._context)

    def turn_to(self, unit: int) -> None:
        """Later requests go to this address."""
        _call("set_slave", self._context, unit)

    def read_registers(self, address: int, count: int) -> list[int]:
        values = (c_uint16 * count)()
        _call("read_registers", self._context, address, count, values)
        return list(values)

    def _read_bits(self, function: str, address: int, count: int) -> list[bool]:
        values = (c_uint8 * count)()
        _call(function, self._context, address, count, values)
        return [bool(value) for value in values]

    def read_coils(self, address: int, count: int) -> list[bool]:
        return self._read_bits("read_bits", address, count)

    def read_discrete_inputs(self, address: int, count: int) -> list[bool]:
        return self._read_bits("read_input_bits", address, count)

    def write_coil(self, address: int, value: bool) -> None:
        _call("write_bit", self._context, address, value)

    def write_register(self, address: int, value: int) -> None:
        _call("write_register", self._context, address, value)

    def write_registers(self, address: int, values: Sequence[int]) -> None:
        array = (c_uint16 * len(values))(*values)
        _call("write_registers", self._context, address, len(values), array)


def _serve(
    context: int, requests: list[bytes], on_request: OnRequest | None, stop: threading.Event
) -> None:
    mapping = _call("mapping_new", *[REGISTER_COUNT] * 4)
    request = (c_uint8 * _MAX_FRAME_LEN)()
    _call("set_indication_timeout", context, *_timeval(STOP_CHECK_S))
    while not stop.is_set():
        # A timeout or a bad frame gives -1, and a device carries on after both.
        length = _library().modbus_receive(context, request)
        if length > 0:
            requests.append(bytes(request[:length]))
            if on_request:
                on_request(requests[-1], _Mapping.from_address(mapping).registers)
            _library().modbus_reply(context, request, length, mapping)
    _call("mapping_free", mapping)


@contextmanager
def modbus_server(
    port: str, unit: int = _UNIT, resync_s: float | None = None, on_request: OnRequest | None = None
) -> Iterator[list[bytes]]:
    """Its coils and registers start at zero. Yields the requests that it has acted on.

    libmodbus finds frames by their length, so ciphertext puts it out of step. A server that hears
    any needs `resync_s`: the silence after which it gives up on a frame or another's response.
    """
    requests: list[bytes] = []
    with _connection(port, unit) as context:
        if resync_s:
            for setter in ("set_byte_timeout", "set_response_timeout"):
                _call(setter, context, *_timeval(resync_s))
        with in_background(functools.partial(_serve, context, requests, on_request)):
            yield requests


@contextmanager
def modbus_client(port: str, timeout_s: float = _CLIENT_TIMEOUT_S) -> Iterator[Client]:
    with _connection(port, _UNIT) as context:
        yield Client(context, timeout_s)


@contextmanager
def modbus_devices(
    client_port: str, server_port: str, timeout_s: float = _CLIENT_TIMEOUT_S
) -> Iterator[Client]:
    """A client, with a server behind `server_port`."""
    with modbus_server(server_port), modbus_client(client_port, timeout_s) as client:
        yield client
