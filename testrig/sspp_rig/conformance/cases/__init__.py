"""Every case. Each starts on a new session, which the reference opened and a poll has crossed."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from ...reference.settings import PROTOCOLS, SUITES
from ..bench import Bench
from ..config import ROLES, Cell
from . import (
    alarms,
    bad_broadcast,
    bad_control,
    bad_data,
    changes,
    delta,
    fragments,
    iec101,
    queue_time,
    sessions,
    stand_in,
    traffic,
    transparent,
    two_masters,
)


class Batch(Enum):
    """Where the rig starts the daemons, each batch has its own, and they run side by side."""

    USUAL = auto()
    REKEY = auto()
    """It waits for most of a session's life."""
    LATE = auto()
    """Its cases each wait for seconds."""
    SLOW_PORT = auto()
    """The plaintext port is much slower than the line."""
    GROUP = auto()
    """A field unit takes its master's broadcasts."""
    MULTI_DROP = auto()
    """A master's unit is on a multi-drop line."""
    STREAM = auto()
    """The cases of transparent mode."""
    MANAGEMENT = auto()
    """Its cases write to the key file, or try other settings."""


@dataclass(frozen=True)
class Case:
    run: Callable[[Bench], None]
    batch: Batch = Batch.USUAL
    protocols: frozenset[str] = frozenset(PROTOCOLS)
    suites: frozenset[str] = frozenset(SUITES)
    roles: frozenset[str] = frozenset(ROLES)

    @property
    def name(self) -> str:
        return self.run.__name__.replace("_", "-")

    @property
    def purpose(self) -> str:
        return (self.run.__doc__ or "").partition("\n")[0]


_STREAM = frozenset({"transparent"})
_FRAMED = frozenset(PROTOCOLS) - _STREAM
_IEC101 = frozenset({"iec101"})
_DNP3 = frozenset({"dnp3"})
_DELTA = frozenset({"compact-delta"})
_MASTER = frozenset({"master"})
_FIELD = frozenset({"field"})

CASES = (
    Case(sessions.open_by_reference),
    Case(sessions.open_by_module),
    Case(sessions.lost_beg),
    Case(traffic.small_frames),
    Case(traffic.longest_frames),
    Case(traffic.escaped_frames),
    Case(sessions.rekey_by_reference),
    Case(sessions.rekey_by_module, Batch.REKEY),
    Case(fragments.rekey_in_fragments),
    Case(fragments.ack_in_fragments, Batch.LATE),
    Case(sessions.close_by_reference),
    Case(sessions.close_by_module),
    Case(sessions.restart_of_reference),
    Case(sessions.restart_of_module),
    Case(bad_control.wrong_key),
    Case(bad_control.wrong_suite),
    Case(bad_control.unknown_version),
    Case(bad_data.altered_body),
    Case(bad_data.altered_header),
    Case(bad_data.altered_tag),
    Case(bad_control.altered_control),
    Case(bad_data.replayed),
    Case(bad_control.replayed_control),
    Case(bad_control.repeated_opn),
    Case(bad_data.late, Batch.LATE),
    Case(bad_data.late_in_queue, Batch.SLOW_PORT, _FRAMED),
    Case(queue_time.queue_time_received, Batch.LATE),
    Case(queue_time.queue_time_sent, Batch.LATE),
    Case(stand_in.late_first_data, Batch.LATE),
    Case(bad_control.late_beg, Batch.LATE),
    Case(bad_control.late_ack, Batch.LATE),
    Case(fragments.slow_fragments),
    Case(fragments.bad_fragments),
    Case(bad_control.stray_ack),
    Case(bad_data.ahead),
    Case(bad_data.wrong_address),
    Case(bad_data.bad_frame),
    Case(stand_in.bad_length),
    Case(bad_broadcast.bad_broadcast, Batch.GROUP),
    Case(bad_control.invalid_opn),
    Case(bad_control.wrong_protocol),
    Case(bad_control.flood, Batch.LATE),
    Case(delta.repeated_polls, protocols=_FRAMED, suites=_DELTA),
    Case(delta.several_frames, protocols=_DNP3, suites=_DELTA),
    Case(delta.unanswered_poll, protocols=_FRAMED, suites=_DELTA),
    Case(delta.tables_and_sessions, protocols=_FRAMED, suites=_DELTA),
    Case(delta.bad_differences, protocols=_FRAMED, suites=_DELTA),
    Case(delta.replayed_differences, protocols=_FRAMED, suites=_DELTA),
    Case(iec101.numbered_answers, protocols=_IEC101),
    Case(iec101.unasked_character, Batch.MULTI_DROP, _IEC101),
    Case(transparent.numbers_sent, Batch.STREAM, _STREAM),
    Case(transparent.first_number, Batch.STREAM, _STREAM),
    Case(transparent.numbers_received, Batch.STREAM, _STREAM),
    Case(transparent.pause_sent, Batch.STREAM, _STREAM),
    Case(transparent.pause_received, Batch.STREAM, _STREAM),
    Case(two_masters.enrol_standby, Batch.MANAGEMENT, roles=_FIELD),
    Case(two_masters.overtaken_request, Batch.MANAGEMENT, _DNP3, roles=_FIELD),
    Case(two_masters.other_masters_address, Batch.MANAGEMENT, roles=_FIELD),
    Case(two_masters.bad_enrolment, Batch.MANAGEMENT, roles=_FIELD),
    Case(two_masters.revoke_standby, Batch.MANAGEMENT, roles=_FIELD),
    Case(changes.inventory, Batch.MANAGEMENT, roles=_FIELD),
    Case(changes.refused_changes, Batch.MANAGEMENT, roles=_FIELD),
    Case(changes.trial_lapses, Batch.MANAGEMENT, roles=_FIELD),
    Case(changes.replayed_try, Batch.MANAGEMENT, roles=_FIELD),
    Case(changes.trial_of_a_suite, Batch.MANAGEMENT, roles=_FIELD),
    Case(alarms.alarm_reported, Batch.MANAGEMENT, roles=_FIELD),
    Case(alarms.alarm_not_offered, Batch.MANAGEMENT, roles=_FIELD),
    Case(alarms.alarm_received, roles=_MASTER),
)


def cases_for(cell: Cell) -> list[Case]:
    return [
        case
        for case in CASES
        if cell.protocol in case.protocols and cell.suite in case.suites and cell.role in case.roles
    ]
