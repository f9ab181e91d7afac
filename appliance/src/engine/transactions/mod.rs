//! Matches each reply with its request.
//!
//! A Modbus reply does not say which request it answers, so a late one would pass for the answer to
//! the next. The master unit numbers each request, and the field unit returns that number with the
//! reply. DNP3 numbers its own.

mod habits;
mod history;
mod outstations;
mod replies;
mod requests;
mod time_sync;

use sspp::Instant;

use super::line_settings::Role;
use super::routes::Polls;
use super::settings::Settings;
use crate::scada::Frame;
use crate::scada::modbus::Poll;
use outstations::Outstations;
pub(super) use replies::Heard;
use replies::Replies;
use requests::Requests;
use time_sync::DelayMeasurement;

/// The number of a frame that answers no request.
const UNASKED: u8 = 0;

pub(super) enum Transactions {
    ModbusMaster(Requests),
    ModbusField(Replies),
    Dnp3Master(DelayMeasurement),
    Dnp3Field(Outstations),
}

impl Transactions {
    pub fn new(settings: &Settings, first_number: u8) -> Self {
        match (settings.role, settings.protocol.is_modbus()) {
            (Role::Master, true) => Self::ModbusMaster(Requests::new(settings, first_number)),
            (Role::Field, true) => Self::ModbusField(Replies::new(settings)),
            (Role::Master, false) => Self::Dnp3Master(DelayMeasurement::new(settings)),
            (Role::Field, false) => Self::Dnp3Field(Outstations::new(settings)),
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        match self {
            Self::ModbusMaster(requests) => requests.reconfigure(settings),
            Self::ModbusField(replies) => replies.reconfigure(settings),
            Self::Dnp3Master(_) | Self::Dnp3Field(_) => {}
        }
    }

    /// The request that a Modbus master awaits an answer to.
    pub fn asked(&self) -> Option<Poll> {
        if let Self::ModbusMaster(requests) = self { requests.sent_poll() } else { None }
    }

    pub fn polls(&self) -> Polls<'_> {
        let Self::ModbusMaster(requests) = self else { return Polls::default() };
        Polls { latest: requests.sent_poll(), reply_starts: Some(&requests.reply_starts) }
    }

    /// The Modbus device that a field unit has asked last.
    pub fn asked_address(&self) -> Option<u8> {
        if let Self::ModbusField(replies) = self { replies.asked_address() } else { None }
    }

    /// The master has sent a request to another site.
    pub fn note_others_turn(&mut self) {
        if let Self::ModbusField(replies) = self {
            replies.note_others_turn();
        }
    }

    /// Our master unit has heard a message that only the units have a use for.
    pub fn note_control_heard(&mut self) {
        if let Self::ModbusMaster(requests) = self {
            requests.note_control_heard();
        }
    }

    /// The earliest start for the message of a frame that began at this time, and may be whole.
    pub fn not_before(&self, began_at: Instant, frame: Option<&Frame>) -> Instant {
        let at = match self {
            Self::ModbusMaster(requests) => Some(requests.not_before(began_at)),
            Self::Dnp3Field(outstations) => {
                frame.and_then(|f| outstations.time_sync.response_not_before(f))
            }
            Self::Dnp3Master(measurement) => measurement.write_not_before(began_at, frame),
            Self::ModbusField(_) => None,
        };
        at.unwrap_or(Instant::ORIGIN)
    }
}
