"""Where the Rust is known to depart from docs/protocol.md, each as a change to the reference.

With these the comparison can go on past them, and the generator need not avoid them. A test shows
that each is still needed. Delete one when the Rust, or the document, has been put right.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ...reference import Accepted, Reason, RefusalError
from ...reference.bodies import Err, ErrorCode, Opn
from ...reference.clock import Arrival
from ...reference.header import Header
from ...reference.peer import Peer
from ...reference.session import Session
from ..player import ScriptedModule


class BadPayloadCorrectsClock(ScriptedModule):
    """The document corrects `peer_epoch` after an accepted DTA. The Rust does so before step 6."""

    likeliest_suite = "2"

    def _accept(
        self, peer: Peer, session: Session, header: Header, body: bytes, arrival: Arrival
    ) -> Accepted:
        try:
            return super()._accept(peer, session, header, body, arrival)
        except RefusalError as refusal:
            if refusal.reason in (Reason.BAD_PADDING, Reason.BAD_PAYLOAD_LENGTH):
                clock, lags = session.peer_clock, self._stamps_lag(session)
                correct = clock.correct_for_lagging_stamp if lags else clock.correct
                correct(header.stamp_ms, arrival)
            raise


class LowOrderOpnCancelsOurs(ScriptedModule):
    """An OPN that gets no ACK must have no effect. The Rust gives way before it tries the share."""

    likeliest_suite = "compact"

    def _on_opn(self, peer: Peer, nonce: bytes, opn: Opn, tag: bytes, now_ns: int) -> None:
        try:
            super()._on_opn(peer, nonce, opn, tag, now_ns)
        except RefusalError as refusal:
            if refusal.reason is Reason.WEAK_SHARE:
                names = [(session.session_id, session.mark) for session in peer.sessions()]
                peer.answered_nonces.append(nonce)
                self._give_way(peer, (opn.session_id, opn.mark) in names, now_ns)
            raise


class ErrNamesEarlierSessionWithSameId(ScriptedModule):
    """The Rust matches ERR 1 to the current session by id, so an earlier one's DTA can count.

    In the compact suites the document rules that out. In the others it can be read either way.
    """

    likeliest_suite = "compact-cut-through"

    @cached_property
    def _sent(self) -> defaultdict[int, defaultdict[int, deque[tuple[bytes, int]]]]:
        return defaultdict(lambda: defaultdict(deque))

    def _new_session(self, peer: Peer, *arguments: Any, **options: Any) -> Session:
        session = super()._new_session(peer, *arguments, **options)
        session.sent = self._sent[peer.address][session.session_id]
        return session

    def _on_err(self, peer: Peer, err: Err, now_ns: int) -> None:
        super()._on_err(peer, err, now_ns)
        if err.code == ErrorCode.UNKNOWN_SESSION:
            for sent in self._sent[peer.address].values():
                sent.clear()


DEPARTURES: tuple[type[ScriptedModule], ...] = (
    BadPayloadCorrectsClock,
    LowOrderOpnCancelsOurs,
    ErrNamesEarlierSessionWithSameId,
)


def module_with(changes: Iterable[type[ScriptedModule]]) -> type[ScriptedModule]:
    return type("ChangedModule", (*changes, ScriptedModule), {})
