"""A feeder's case: which points the RTUs have, and what varies. The default case explains each."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from ..sweep.toml_file import TomlFile

DEFAULT_CASE = Path(__file__).with_name("wind-and-storage.toml")
_Address = Annotated[int, Field(ge=1, le=247)]
# Bounded, so that each fits a register's 32-bit float.
_Number = Annotated[float, Field(ge=-1e9, le=1e9)]
_PerUnit = Annotated[float, Field(ge=0, le=2)]


class _Table(BaseModel, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True):
    pass


class Storage(_Table):
    rtu: _Address
    element: str


class Point(_Table):
    rtu: _Address
    element: str | None = None
    bus: str | None = None
    reference: _Number
    gain: _Number

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.element is None) == (self.bus is None):
            raise ValueError("give either an element or a bus")
        return self


class Profile(_Table):
    element: str
    kw: list[tuple[_Number, _Number]] = Field(min_length=1)
    noise_kw: _Number = Field(0, ge=0)

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if any(one[0] >= other[0] for one, other in itertools.pairwise(self.kw)):
            raise ValueError("the times in kw must rise")
        return self


class Attack(_Table):
    start_s: float = Field(default=22.5, ge=0)
    end_s: float = 67.5
    delay_s: float = Field(default=5, gt=0)


class Settings(_Table):
    format: int = Field(ge=1, le=1)
    model: str
    duration_s: float = Field(90, ge=1, le=3600)
    band_pu: tuple[_PerUnit, _PerUnit] = (0.95, 1.05)
    watch_bus: str | None = None
    storage: Storage
    # As many as one Modbus response holds.
    point: list[Point] = Field(min_length=1, max_length=62)
    profile: list[Profile] = []
    attack: Attack = Attack()

    @property
    def rtus(self) -> list[int]:
        return sorted({self.storage.rtu, *(point.rtu for point in self.point)})

    def points_at(self, rtu: int) -> list[int]:
        """By their place in the file."""
        return [index for index, point in enumerate(self.point) if point.rtu == rtu]


@dataclass(frozen=True)
class Case:
    settings: Settings
    file: TomlFile
    """For errors that name a line."""
    path: Path

    @property
    def model(self) -> Path:
        return self.path.parent / self.settings.model


def read_case(path: Path) -> Case:
    file = TomlFile(path, max_bytes=64 * 1024)
    try:
        settings = Settings.model_validate(file.values)
    except ValidationError as failure:
        # A misspelt setting explains a missing one.
        error = min(failure.errors(), key=lambda it: it["type"] != "extra_forbidden")
        causes = {"missing": "is missing", "extra_forbidden": "is not a setting here"}
        cause = causes.get(error["type"], error["msg"].removeprefix("Value error, "))
        raise file.error(error["loc"], cause) from None
    if not settings.band_pu[0] < settings.band_pu[1]:
        raise file.error(("band_pu",), "give the lower limit first")
    if not settings.attack.start_s < min(settings.attack.end_s, settings.duration_s):
        raise file.error(("attack", "start_s"), "must be before end_s and duration_s")
    varied = [profile.element.lower() for profile in settings.profile]
    for index, element in enumerate(varied):
        if element in varied[:index]:
            raise file.error(("profile", index, "element"), f"{element} has a profile already")
    return Case(settings, file, path)
