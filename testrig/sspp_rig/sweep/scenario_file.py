"""A scenario's settings, each checked by itself. `docs/rig.md` says what they mean."""

import difflib
import reprlib
import unicodedata
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
)
from pydantic_core import ErrorDetails

from ..cable import DEFAULT_UART, UARTS
from .device import BAUD_RANGE, DEFAULT_ADDRESS, MAX_LIST_LEN, PERIOD_RANGE_S
from .toml_file import TomlFile

# These can make a name, or the figures beside it, read in another order.
_BIDI_CONTROLS = frozenset(
    "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
)


def _one_line(name: str) -> str:
    for character in name:
        if character in _BIDI_CONTROLS or unicodedata.category(character) in ("Cc", "Zl", "Zp"):
            raise ValueError(f"has the control character U+{ord(character):04X} in it")
    return name


def _known_uart(name: str) -> str:
    if name not in UARTS:
        raise ValueError(f"{reprlib.repr(name)} should be one of {', '.join(UARTS)}")
    return name


_LOWER = BeforeValidator(lambda value: str(value).strip().lower())
_UPPER = BeforeValidator(lambda value: str(value).strip().upper())
_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Name = Annotated[str, Field(min_length=1, max_length=80), AfterValidator(_one_line)]
_Baud = Annotated[int, Field(ge=BAUD_RANGE[0], le=BAUD_RANGE[-1])]
_Framing = Annotated[Literal["8N1", "8E1", "8O1", "8N2", "8E2", "8O2"], _UPPER]


class Table(BaseModel, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True):
    """What a scenario and each of its polls may both have."""

    name: _Name | None = None
    turnaround_ms: float | None = Field(None, ge=0, le=60_000)
    turnaround_sd_ms: float | None = Field(None, ge=0, le=60_000)
    changing_percent: float | None = Field(None, ge=0, le=100)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_1(cls, value: object) -> object:
        return str(value) if isinstance(value, bool) else value


class PollTable(Table):
    request_bytes: int
    response_bytes: int
    address: int = DEFAULT_ADDRESS
    every_s: float | None = Field(None, ge=1, le=86_400)


class Scenario(Table):
    format: int = Field(ge=1, le=1)
    protocol: Annotated[
        Literal["dnp3", "modbus-rtu", "modbus-ascii", "iec101", "transparent"], _LOWER
    ]
    topology: Annotated[Literal["point-to-point", "multi-drop"], _LOWER] = "point-to-point"
    duplex: Annotated[Literal["full", "half"], _LOWER] = "full"
    baud: Annotated[list[_Baud], Field(min_length=1, max_length=MAX_LIST_LEN), _ONE_OR_MORE]
    framing: _Framing = "8N1"
    plaintext_baud: _Baud | None = None
    plaintext_framing: _Framing | None = None
    uart: Annotated[str, _LOWER, AfterValidator(_known_uart)] = DEFAULT_UART
    # Twice this must fit in the 1.5 s that the default settings allow a handshake.
    key_up_ms: float = Field(0, ge=0, le=600)
    timeout_ms: float | None = Field(None, ge=10, le=600_000)
    period_s: float | None = Field(None, ge=PERIOD_RANGE_S[0], le=PERIOD_RANGE_S[1])
    pause_ms: float | None = Field(None, ge=0, le=60_000)
    poll: list[PollTable] = Field(min_length=1, max_length=256)


def _cause(error: ErrorDetails) -> str:
    keys, context = error["loc"], error.get("ctx", {})
    match error["type"]:
        case "missing":
            return "is missing"
        case "extra_forbidden":
            known = (PollTable if len(keys) > 1 else Scenario).model_fields
            close = difflib.get_close_matches(str(keys[-1]).lower(), known, n=1)
            fix = f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}"
            return f"is not a setting here; {fix}"
        case "less_than_equal" if keys == ("format",):
            return "this release reads format 1; upgrade sspp-rig"
        case "list_type" | "model_type":
            return "write each one under [[poll]], with two brackets"
        case "too_long" if context.get("field_type") == "List":
            return f"there are {len(error['input'])}, and the limit is {context['max_length']}"
        case "value_error":
            return str(context["error"])
    return f"{reprlib.repr(error['input'])} {error['msg'].partition(' ')[2]}"


def validate(file: TomlFile) -> Scenario:
    try:
        return Scenario.model_validate(file.values)
    except ValidationError as failure:
        # Another format explains an unknown setting, and that explains a missing one.
        error = min(
            failure.errors(),
            key=lambda it: (it["loc"] != ("format",), it["type"] != "extra_forbidden"),
        )
        raise file.error(error["loc"], _cause(error)) from None
