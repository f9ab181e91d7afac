//! The journal fields by which a program can pick out an event. `docs/status.md` lists them.

use sspp::Refusal;

use super::wording::Notice;
use crate::control::drops;
use crate::engine::DropReason::{ForeignAddress, ForgedBroadcast, PlaintextRefused, UnknownSource};
use crate::engine::Event;

fn event_name(notice: Notice) -> Option<&'static str> {
    Some(match notice {
        _ if refusal_name(notice).is_some() => "refused",
        Notice::Engine(Event::Protocol(sspp::Event::SessionOpened(_))) => "session_opened",
        Notice::Engine(Event::Protocol(sspp::Event::SessionClosed(_))) => "session_closed",
        Notice::Engine(Event::Protocol(sspp::Event::SessionExpired(_))) => "session_expired",
        Notice::Engine(Event::Protocol(sspp::Event::SessionLost(_))) => "session_lost",
        Notice::Engine(Event::Protocol(sspp::Event::Alarm(_))) => "site_alarm",
        Notice::Engine(Event::KeyRotated(_)) => "key_rotated",
        Notice::Engine(Event::KeyReplaced(_)) => "key_replaced",
        Notice::Engine(Event::KeyNotChanged(..) | Event::RotationFailed(..)) => "key_not_changed",
        Notice::Engine(Event::OtherMasterEnrolled(_)) => "master_enrolled",
        Notice::Engine(Event::OtherMasterRevoked(_)) => "master_revoked",
        Notice::Engine(Event::TookOver) => "active",
        Notice::Engine(Event::StoodDown) => "standing_by",
        Notice::Engine(Event::Dropped(..)) => "dropped",
        Notice::KeyFileUnusable => "key_unusable",
        Notice::KeysOverdue => "key_overdue",
        Notice::Retuned => "settings_changed",
        Notice::ChangeRefused => "change_refused",
        Notice::Engine(Event::ChangeKept) => "change_kept",
        Notice::Engine(Event::TrialEnded) => "change_undone",
        Notice::BackupKept => "backup_kept",
        Notice::BackupFailed => "backup_failed",
        Notice::Reloaded => "reloaded",
        Notice::ReloadRefused => "reload_refused",
        Notice::PlaintextMonitored => "plaintext_monitored",
        Notice::PortLost(_) => "port_lost",
        Notice::PortReopened(_) => "port_reopened",
        _ => return None,
    })
}

fn refusal_name(notice: Notice) -> Option<&'static str> {
    let Notice::Engine(event) = notice else { return None };
    Some(match event {
        Event::Protocol(sspp::Event::Refused(refusal)) => match refusal {
            Refusal::Damaged => "damaged",
            Refusal::Unsupported => "unsupported",
            Refusal::Reflected => "reflected",
            Refusal::WrongAddress => "wrong_address",
            Refusal::BadControlTag => "bad_control_mac",
            Refusal::BadDataTag => "bad_data_mac",
            Refusal::UnknownSession => "unknown_session",
            Refusal::Replayed => "replayed",
            Refusal::Unasked => "unasked",
            Refusal::Late | Refusal::SlowHandshake => "late",
            Refusal::UnknownGroup => "unknown_group",
            Refusal::WrongRole => "wrong_role",
            _ => "other",
        },
        Event::Protocol(sspp::Event::SettingsDiffer(..)) => "settings_differ",
        Event::NotAFrame => "not_a_frame",
        Event::Dropped(
            reason @ (UnknownSource(_) | ForeignAddress(_) | ForgedBroadcast | PlaintextRefused),
            _,
        ) => drops::code(reason),
        Event::GuardStoppedForgery => "planted_frame",
        Event::CommandRefused => "modem_command",
        _ => return None,
    })
}

/// For a line that stands for so many `times`.
pub(super) fn fields(notice: Notice, times: u64) -> Vec<(&'static str, String)> {
    let peer = if let Notice::Engine(event) = notice { event.peer() } else { None };
    let (reason, address) = match notice {
        Notice::Engine(Event::Dropped(reason, address)) => (Some(drops::code(reason)), address),
        Notice::Engine(Event::Protocol(sspp::Event::Alarm(news))) => {
            (Some(news.alarm.name()), None)
        }
        _ => (refusal_name(notice), None),
    };
    let fields = [
        ("SSPP_EVENT", event_name(notice).map(String::from)),
        ("SSPP_REASON", reason.map(String::from)),
        ("SSPP_ADDRESS", address.map(|address| address.to_string())),
        ("SSPP_UNIT", peer.map(|peer| peer.to_string())),
        ("SSPP_COUNT", Some(times.to_string())),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
