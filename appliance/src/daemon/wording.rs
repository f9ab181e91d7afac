//! What the log says of each event. Those at level `Error` are alarms.

use log::Level::{self, Debug, Error, Info, Warn};
use sspp::{Mismatch, Refusal, SiteAlarm};

use crate::control::finding::{describe_failure, describe_fault};
use crate::control::{alarms, drops};
use crate::engine::{DropReason, Event, Side};

/// Something to log. Each has its own limit, so a flood of one cannot hide another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Notice {
    Engine(Event),
    PortFull(Side),
    Stalled,
    PortLost(Side),
    PortStillMissing(Side),
    PortReopened(Side),
    PortSilent(Side),
    ClientRefused(Side),
    Reloaded,
    ReloadRefused,
    KeyFileUnwritten,
    KeyFileUnusable,
    KeysOverdue,
    BackupFailed,
    BackupKept,
    Retuned,
    ChangeRefused,
    PortUnfit(Side),
    PlaintextMonitored,
}

pub(super) fn describe(notice: Notice) -> (Level, String) {
    let (level, text) = match notice {
        Notice::Engine(event) => return describe_engine(event),
        Notice::PortFull(side) => {
            return (
                Warn,
                format!("the {} port is not taking output; some was dropped", side.name()),
            );
        }
        Notice::PortLost(side) => {
            return (
                Error,
                format!("lost the {} port, and nothing passes until it is back", side.name()),
            );
        }
        Notice::PortStillMissing(side) => {
            return (Warn, format!("still waiting for the {} port", side.name()));
        }
        Notice::PortReopened(side) => return (Info, format!("reopened the {} port", side.name())),
        Notice::PortSilent(side) => {
            let why = "the unit has been sending, and has received nothing for a minute or more";
            return (Error, format!("the {} port is silent: {why}", side.name()));
        }
        Notice::ClientRefused(side) => {
            return (Warn, format!("refused a second client of the {} port", side.name()));
        }
        Notice::Stalled => {
            (Warn, "ssppd was held up, so it discarded plaintext input that might be out of date")
        }
        Notice::Reloaded => (Info, "reloaded the config"),
        Notice::ReloadRefused => (Error, "refused the new config; the old one stays in use"),
        Notice::KeyFileUnwritten => (Error, "a key file could not be changed"),
        Notice::KeyFileUnusable => (Error, "a site is cut off, since its key is unusable"),
        Notice::KeysOverdue => (Error, "a key is overdue for rotation; traffic is not affected"),
        Notice::Retuned => (Info, "now running with new settings"),
        Notice::ChangeRefused => (Warn, "refused a change of settings"),
        Notice::PortUnfit(side) => {
            return (Warn, format!("the {} port cannot take the new settings", side.name()));
        }
        Notice::BackupKept => (Warn, "the backup that was there may be newer, and is kept"),
        Notice::BackupFailed => (Error, "the backup cannot be written; traffic is not affected"),
        Notice::PlaintextMonitored => (Warn, "a monitor is showing plaintext"),
    };
    (level, text.to_owned())
}

fn describe_engine(event: Event) -> (Level, String) {
    let (level, text) = match event {
        Event::Protocol(event) => return describe_protocol(event),
        Event::Dropped(reason, address) => return describe_drop(reason, address),
        Event::KeyedTooLong(_) => {
            (Error, "the transmitter was on for max_key_down_ms, and was cut off")
        }
        Event::NoCts => (Warn, "no CTS: the modem did not answer RTS within cts_timeout_ms"),
        Event::EchoDiffers(side) => {
            let name = side.name();
            return (
                Warn,
                format!(
                    "the {name} port's echo differs from what was sent: a collision, or no echo"
                ),
            );
        }
        Event::EchoMissing(side) => {
            return (
                Warn,
                format!("the {} port did not echo: check its echo setting", side.name()),
            );
        }
        Event::SevenBitLine => {
            (Warn, "the line seems to carry 7 data bits; set its modems and converters to 8")
        }
        Event::KeyRotated(peer) => {
            return (Info, format!("rotated the key shared with unit {peer}"));
        }
        Event::KeyReplaced(peer) => {
            return (Info, format!("unit {peer} has been replaced, and the old one's key is gone"));
        }
        Event::OtherMasterEnrolled(peer) => {
            return (Warn, format!("unit {peer} has enrolled another master unit here"));
        }
        Event::OtherMasterRevoked(peer) => {
            return (Warn, format!("unit {peer} has revoked the other master unit here"));
        }
        Event::TrialBegan => (Info, "trying new settings"),
        Event::TrialEnded => (Warn, "the new settings were not kept, so the old ones are back"),
        Event::ChangeKept => (Info, "the new settings are kept, and the config has them"),
        Event::TookOver => (Info, "now active: this unit's SCADA master is polling"),
        Event::StoodDown => (Info, "now standing by: the other master unit is polling"),
        Event::KeyNotChanged(peer, fault) => {
            let why = describe_fault(fault);
            return (Warn, format!("did not store a key for unit {peer}: this unit {why}"));
        }
        Event::RotationFailed(peer, failure) => {
            let why = describe_failure(failure);
            return (Warn, format!("did not rotate the key shared with unit {peer}: {why}"));
        }
        Event::CallBegan => (Info, "a call has begun"),
        Event::CallEnded => (
            Info,
            "the call has ended, so its session was closed and any waiting frames were dropped",
        ),
        Event::CommandRefused => (Warn, "refused a modem command that is not allowed"),
        Event::Oversize => {
            (Warn, "dropped an oversize frame, or a long burst of noise, at the plaintext port")
        }
        Event::Junk => (
            Warn,
            "discarded bytes at the plaintext port that do not form a frame. The cause may be \
             noise, a bad CRC, an oversize frame, or the wrong baud or protocol",
        ),
        Event::NotAFrame => (Warn, "refused a message that does not hold a valid frame"),
        Event::ReleasedUnverified => {
            (Error, "suite 2 passed a whole frame to the device, and its MAC did not verify")
        }
        Event::Spoilt => (
            Warn,
            "suite 2 had passed on part of a frame when its message failed, so it made the \
             frame invalid",
        ),
        Event::CutThroughSpoilt => (
            Warn,
            "cut-through had passed on part of a frame when its message failed, so it made the \
             frame invalid",
        ),
        Event::GuardStoppedForgery => {
            (Error, "the release guard stopped a frame that was planted in an altered message")
        }
        Event::UnsteadyLine => (
            Warn,
            "the line is too unsteady for cut-through: Modbus frames are held back until it is \
             steady again. To hold them back always, set ciphertext.delivery = \"batched\"",
        ),
    };
    (level, text.to_owned())
}

fn describe_drop(reason: DropReason, address: Option<u16>) -> (Level, String) {
    use DropReason::*;
    let level = match reason {
        ForeignAddress(_) | ForgedBroadcast | PlaintextRefused => Error,
        Superseded | GuardTripped | Reloaded | OthersFrame => Info,
        _ => Warn,
    };
    let address = address.map(|address| format!(" of address {address}")).unwrap_or_default();
    (level, format!("dropped a frame{address}: {}", drops::describe(reason)))
}

fn describe_protocol(event: sspp::Event) -> (Level, String) {
    use sspp::Event::*;
    match event {
        SessionOpened(peer) => (Info, format!("session opened with unit {peer}")),
        SessionClosed(peer) => (Info, format!("session closed by unit {peer}")),
        SessionExpired(peer) => (Warn, format!("session with unit {peer} expired")),
        SessionLost(peer) => {
            (Info, format!("unit {peer} has lost its session, so a new one is being opened"))
        }
        HandshakeUnanswered(peer) => (
            Warn,
            format!("no answer from unit {peer}: check its power, the line, the baud and the key"),
        ),
        SettingsDiffer(peer, mismatch) => {
            let setting = if mismatch == Mismatch::Suite {
                "suite"
            } else {
                "protocol, or length of link address"
            };
            (Warn, format!("unit {peer} is set to a different {setting}: both configs must agree"))
        }
        Refused(refusal) => {
            let (level, what) = describe_refusal(refusal);
            (level, format!("refused {what}"))
        }
        Alarm(news) => describe_alarm(news),
        KeyChanged(peer) => (Debug, format!("unit {peer} has begun to use its new key")),
        Abandoned => (
            Info,
            "the far unit abandoned a message, because the frame from its device was bad"
                .to_owned(),
        ),
        Noise => (
            Warn,
            "ignored bytes on the line that do not form a message. The cause may be noise, the \
             wrong baud or plaintext"
                .to_owned(),
        ),
        other => (Info, format!("{other:?}")),
    }
}

fn describe_alarm(SiteAlarm { peer, alarm, is_earlier, .. }: SiteAlarm) -> (Level, String) {
    use sspp::Alarm::*;
    let level = match alarm {
        PlaintextPortBack => Info,
        BadMac | Replayed | PlaintextPortLost if !is_earlier => Error,
        _ => Warn,
    };
    let when = if is_earlier { ", before its first session with this daemon" } else { "" };
    (level, format!("unit {peer} reports that it {}{when}", alarms::describe(alarm)))
}

fn describe_refusal(refusal: Refusal) -> (Level, &'static str) {
    match refusal {
        Refusal::BadDataTag => {
            (Error, "a message with a bad MAC: it was altered by noise or by an attacker")
        }
        Refusal::BadControlTag => {
            (Error, "a handshake with a bad MAC: the units hold different keys, or it was altered")
        }
        Refusal::Replayed => (Error, "a replayed message"),
        Refusal::Late => (Warn, "a late message: it was delayed beyond max_delay_ms"),
        Refusal::SlowHandshake => {
            (Warn, "a slow handshake: set max_delay_ms above twice the line's round trip")
        }
        Refusal::Damaged => (Warn, "a damaged or truncated message"),
        Refusal::Unsupported => (Warn, "a message of an unknown version or type"),
        Refusal::Reflected => {
            (Warn, "a reflected message: the line echoes, or both units have the same config")
        }
        Refusal::WrongAddress => (Warn, "a message with the wrong sender's or receiver's address"),
        Refusal::UnknownSession => (Info, "a message on a session that this unit does not have"),
        Refusal::UnknownGroup => (
            Warn,
            "a broadcast: this unit has no key for it yet, or is set to a different broadcast \
             mode",
        ),
        Refusal::WrongRole => (Error, "a management message from a unit that may not send it"),
        Refusal::Unasked => (Debug, "an answer that this unit did not ask for"),
        _ => (Warn, "a message"),
    }
}
