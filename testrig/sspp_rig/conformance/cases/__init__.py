"""Every case. Each starts on a new session, which the reference opened and a poll has crossed."""

from collections.abc import Callable
from dataclasses import dataclass

from ..bench import Bench
from . import bad_broadcast, bad_control, bad_data, sessions, stand_in, traffic


@dataclass(frozen=True)
class Case:
    run: Callable[[Bench], None]
    is_slow: bool = False
    """It waits for seconds, so it gets a daemon of its own where the rig can start one."""
    needs_slow_port: bool = False
    """Its daemon gets a plaintext port that is much slower than the line."""

    @property
    def name(self) -> str:
        return self.run.__name__.replace("_", "-")

    @property
    def purpose(self) -> str:
        return (self.run.__doc__ or "").partition("\n")[0]


CASES = (
    Case(sessions.open_by_reference),
    Case(sessions.open_by_module),
    Case(sessions.lost_beg),
    Case(traffic.small_frames),
    Case(traffic.longest_frames),
    Case(traffic.escaped_frames),
    Case(sessions.rekey_by_reference),
    Case(sessions.rekey_by_module, is_slow=True),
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
    Case(bad_data.late, is_slow=True),
    Case(bad_data.late_in_queue, needs_slow_port=True),
    Case(stand_in.late_first_data, is_slow=True),
    Case(bad_control.late_beg),
    Case(bad_control.late_ack),
    Case(bad_control.stray_ack),
    Case(bad_data.ahead),
    Case(bad_data.wrong_address),
    Case(bad_data.bad_frame),
    Case(stand_in.bad_length),
    Case(bad_broadcast.bad_broadcast),
    Case(bad_control.invalid_opn),
    Case(bad_control.wrong_protocol),
    Case(bad_control.flood),
)
