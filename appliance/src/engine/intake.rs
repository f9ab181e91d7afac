//! What becomes of each frame from the device: which way it goes, and under what number.

use std::time::Duration;

use sspp::Instant;

use super::drop_reason::DropReason;
use super::line_settings::{DialUp, Role};
use super::queue::{Label, Wait};
use super::routes::Route;
use super::settings::{MIN_OWN_DELAY_LIMIT, Settings};
use super::shared::Shared;
use super::transactions::{Heard, Transactions};
use super::turns::{Cargo, TURNAROUND_CHARACTERS};
use crate::scada::{Candidate, Frame, Protocol, dnp3};

pub(super) struct Intake {
    role: Role,
    protocol: Protocol,
    /// Every frame waits this long, for a quiet line and for its keying.
    usual_wait: Duration,
    pub keying_time: Duration,
    max_own_delay: Duration,
    max_session_wait: Duration,
    /// How long the last frame waited, and when its message ended.
    last_sent: (Duration, Instant),
    /// When the last message for an operator's order began.
    order_at: Option<Instant>,
}

impl Intake {
    pub fn new(settings: &Settings) -> Self {
        let Settings { role, protocol, .. } = *settings;
        let (wiring, line) = (settings.ciphertext_wiring, settings.ciphertext);
        let keying_time = wiring.keying_time() + line.characters(wiring.preamble_len);
        Self {
            role,
            protocol,
            usual_wait: keying_time + line.characters(TURNAROUND_CHARACTERS),
            keying_time,
            max_own_delay: settings.max_own_delay(),
            // A timeout may allow for a rekey, and will not for a restart. But every call begins
            // with a handshake, so there a timeout has to allow for that.
            max_session_wait: match settings.dial_up {
                DialUp::Off => MIN_OWN_DELAY_LIMIT,
                _ => Duration::MAX,
            },
            last_sent: (Duration::ZERO, Instant::ORIGIN),
            order_at: None,
        }
    }

    pub fn address_of(&self, frame: &[u8]) -> Option<u16> {
        self.role.field_address(self.protocol, frame)
    }

    fn label(&self, frame: Heard, shared: &Shared) -> Result<Label, DropReason> {
        let route = shared.routes.to(frame.octets).ok_or(DropReason::NoRoute)?;
        let label = Label::new(route, self.address_of(frame.octets), None);
        match &shared.transactions {
            Transactions::ModbusField(replies) => {
                let octets = &self.protocol.rtu_form(frame.octets);
                let (number, is_answer) = replies.number_for(Heard { octets, ..frame })?;
                Ok(Label { number: Some(number), is_answer, ..label })
            }
            Transactions::Dnp3Field(outstations) => match outstations.is_foreign(frame.octets) {
                Some(false) => {
                    Ok(Label { is_answer: outstations.is_answer(frame.octets), ..label })
                }
                _ => Err(DropReason::OthersFrame),
            },
            Transactions::ModbusMaster(_) | Transactions::Dnp3Master(_) => Ok(label),
        }
    }

    /// For a frame that is still arriving, if its start shows that it can go.
    pub fn label_start(&self, start: &Candidate, shared: &Shared) -> Option<Label> {
        let Candidate { octets, position, began_at, .. } = *start;
        let frame = Heard { octets, is_whole: false, position, began_at };
        if let Transactions::ModbusField(replies) = &shared.transactions {
            replies
                .is_expected(Heard { octets: &self.protocol.rtu_form(octets), ..frame })
                .then_some(())?;
        }
        let is_timed = matches!(&shared.transactions, Transactions::Dnp3Field(outstations) if outstations.time_sync.is_under_way());
        self.label(frame, shared).ok().filter(|_| !is_timed)
    }

    /// Call once for each whole frame.
    pub fn take(
        &self,
        frame: &Frame,
        shared: &mut Shared,
        now: Instant,
    ) -> Result<Label, DropReason> {
        let &Frame { ref octets, position, began_at, .. } = frame;
        let heard = Heard { octets, is_whole: true, position, began_at };
        let (label, route) = (self.label(heard, shared), shared.routes.to(octets));
        shared.tap.note(true, route, octets);
        match &mut shared.transactions {
            Transactions::ModbusMaster(requests) => requests.note_request(frame),
            Transactions::ModbusField(replies) => {
                replies.note_frame(Heard { octets: &self.protocol.rtu_form(octets), ..heard });
            }
            Transactions::Dnp3Field(outstations) => outstations.note_frame(octets),
            Transactions::Dnp3Master(_) => {}
        }
        shared.turns.note_request(began_at, now);
        if !matches!(label, Err(DropReason::OthersFrame)) {
            shared.health.note_device_frame(octets, route, label.is_ok(), now);
        }
        let peer = route.and_then(Route::peer);
        let lacked_session =
            peer.is_some_and(|peer| !shared.endpoint.has_working_session(peer, now));
        label.map(|label| Label { lacked_session, ..label })
    }

    pub fn cargo(&self, label: Label, frame: Option<&[u8]>, shared: &Shared) -> Cargo {
        let request = frame.filter(|_| self.role == Role::Master);
        let is_last =
            |frame| self.protocol.is_modbus() || dnp3::segment(frame).is_some_and(|s| s.last);
        Cargo {
            route: label.route,
            is_whole: frame.is_some(),
            is_answered: request.is_some_and(|request| self.protocol.is_answered(request)),
            is_last: frame.is_some_and(is_last),
            is_answer: label.is_answer,
            is_in_transaction: label.number.is_some_and(|number| number != 0),
            opens_sequence: request.is_some_and(|request| shared.sequence.is_opened_by(request)),
            was_called_for: label.was_called_for,
        }
    }

    /// The number for a message that is about to start.
    pub fn numbered(&self, label: Label, shared: &mut Shared) -> Label {
        match &mut shared.transactions {
            Transactions::ModbusMaster(requests) => {
                Label { number: Some(requests.next_number()), ..label }
            }
            _ => label,
        }
    }

    pub fn note_order(&mut self, now: Instant) {
        self.order_at = Some(now);
    }

    /// Of a frame that was ready at `since`, if its message starts at `starts_at`.
    pub fn wait(
        &self,
        (frame, label): (&Frame, Label),
        since: Instant,
        starts_at: Instant,
        shared: &Shared,
    ) -> Wait {
        let (total, (last_wait, last_until)) = (starts_at.since(since), self.last_sent);
        let behind_last = last_until
            .max(shared.transactions.not_before(frame.began_at, Some(frame)))
            .since(since);
        let unusual = total.min(last_wait + total.saturating_sub(behind_last));
        let unusual = unusual.saturating_sub(self.usual_wait);
        let limit = if label.lacked_session { self.max_session_wait } else { self.max_own_delay };
        Wait {
            since,
            total,
            keying: self.keying_time,
            unusual,
            limit,
            is_behind_order: self.order_at > Some(last_until),
        }
    }

    pub fn note_sent(
        &mut self,
        (frame, label): (&Frame, Label),
        wait: Wait,
        until: Instant,
        is_latest: bool,
        shared: &mut Shared,
    ) {
        self.last_sent = (wait.total.saturating_sub(self.usual_wait), until);
        if self.role == Role::Master {
            shared.sequence.note_request(&frame.octets, until);
        }
        if let Transactions::ModbusMaster(requests) = &mut shared.transactions {
            requests.note_sent((frame, label), wait, until, is_latest);
        }
    }
}
