"""Frames cross unchanged, both ways."""

from collections.abc import Iterable

from ..bench import Bench
from ..polls import Poll


def _exchange_each(bench: Bench, polls: Iterable[Poll]) -> None:
    bench.await_short_form()
    for poll in polls:
        bench.transcript.start_step()
        bench.exchange(poll)


def small_frames(bench: Bench) -> None:
    """The shortest frames cross both ways, and an equal frame is not taken for a replay."""
    _exchange_each(bench, [bench.polls.smallest()] * 3 + bench.polls.single_octets() * 2)


def longest_frames(bench: Bench) -> None:
    """The longest frames of the SCADA protocol cross both ways."""
    _exchange_each(bench, bench.polls.longest())


def escaped_frames(bench: Bench) -> None:
    """Frames full of the line's markers and escapes cross both ways."""
    _exchange_each(bench, bench.polls.awkward())
