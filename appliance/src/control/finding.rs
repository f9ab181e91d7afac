//! What status says of each diagnosis, and why a management request failed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::engine::{Diagnosis, Failure, Objection, Rejection, Role, Settings, Topology};
use crate::keys::KeyFault;
use crate::scada::ProtocolId;

const MAX_NAMED_ADDRESSES: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub code: String,
    pub text: String,
}

pub fn code(diagnosis: Diagnosis) -> &'static str {
    match diagnosis {
        Diagnosis::PortMissing => "port_missing",
        Diagnosis::CablesSwapped => "cables_swapped",
        Diagnosis::DataLost => "data_lost",
        Diagnosis::DeviceNoise => "device_noise",
        Diagnosis::MasterSilent => "master_silent",
        Diagnosis::LineSilent => "line_silent",
        Diagnosis::LineNoise => "line_noise",
        Diagnosis::PeerPlaintext => "peer_plaintext",
        Diagnosis::WrongKey => "wrong_key",
        Diagnosis::SettingsDiffer => "settings_differ",
        Diagnosis::LineTooSlow => "line_too_slow",
        Diagnosis::SiteSilent => "site_silent",
        Diagnosis::RtuSilent => "rtu_silent",
        Diagnosis::KeyOverdue => "key_overdue",
        Diagnosis::CrcSwapped => "crc_swapped",
        Diagnosis::CrcMissing => "crc_missing",
        Diagnosis::UnknownAddress => "unknown_address",
        Diagnosis::ForeignAddress => "foreign_address",
        Diagnosis::BroadcastOff => "broadcast_off",
        Diagnosis::Overload => "overload",
        Diagnosis::LateReplies => "late_replies",
        Diagnosis::PollsLost => "polls_lost",
        Diagnosis::SecondMaster => "second_master",
        Diagnosis::NotEnrolled => "not_enrolled",
        Diagnosis::Other => "other",
    }
}

fn words(diagnosis: Diagnosis, role: Role) -> &'static str {
    match (diagnosis, role) {
        (Diagnosis::PortMissing, _) => "port missing",
        (Diagnosis::DataLost, _) => {
            "data lost: part of the stream is missing. The line has damaged it, unless the list of \
             dropped frames gives another cause"
        }
        (Diagnosis::CablesSwapped, _) => {
            "cables swapped: the far unit's messages are coming in at the plaintext port. Swap \
             this unit's two cables"
        }
        (Diagnosis::DeviceNoise, Role::Master) => {
            "noise or wrong baud at the plaintext port: the bytes from the master do not form \
             valid frames"
        }
        (Diagnosis::DeviceNoise, Role::Field) => {
            "noise or wrong baud at the plaintext port: the bytes from the RTU do not form \
             valid frames"
        }
        (Diagnosis::MasterSilent, Role::Master) => {
            "master silent: no polls are coming in at the plaintext port"
        }
        (Diagnosis::MasterSilent, Role::Field) => {
            "master silent: the line works, but no polls are coming for this site"
        }
        (Diagnosis::LineSilent, Role::Master) => {
            "line silent: nothing comes back. The line is down, or the far unit is off or has \
             a different speed or key"
        }
        (Diagnosis::LineSilent, Role::Field) => {
            "line silent: nothing arrives. The line is down, or the master or its unit has stopped"
        }
        (Diagnosis::LineNoise, _) => {
            "noise or wrong baud on the line: bytes arrive, but they do not form valid messages"
        }
        (Diagnosis::PeerPlaintext, _) => {
            "peer sending plaintext: the far end has no unit, or a unit's two cables are swapped"
        }
        (Diagnosis::WrongKey, _) => {
            "wrong key: the two units hold different keys. One may have been restored from a \
             copy that is older than the last rotation"
        }
        (Diagnosis::SettingsDiffer, _) => {
            "settings differ: the far unit has a different suite, tag length or protocol"
        }
        (Diagnosis::LineTooSlow, _) => {
            "line too slow: messages take longer than max_delay_ms allows"
        }
        (Diagnosis::SiteSilent, Role::Field) => {
            "site silent: polls arrive, but the master unit does not respond to this unit. \
             Either it cannot hear this unit, or their keys differ"
        }
        (Diagnosis::SiteSilent, Role::Master) => {
            "site silent: the line works, but nothing comes from this site. Its unit is off or \
             cut off, or has a different speed or key"
        }
        (Diagnosis::RtuSilent, Role::Master) => {
            "RTU silent: the site's unit answers, but its device does not"
        }
        (Diagnosis::RtuSilent, Role::Field) => {
            "RTU silent: polls leave the plaintext port, and nothing comes back"
        }
        (Diagnosis::KeyOverdue, _) => {
            "key overdue: a key is due for rotation. Traffic is not affected. Run `ssppctl \
             rotate` at the master unit"
        }
        (Diagnosis::CrcSwapped, _) => {
            "CRC bytes swapped: frames at the plaintext port have their CRC high byte first. Set \
             the master and the device to standard Modbus RTU"
        }
        (Diagnosis::CrcMissing, _) => {
            "CRC missing: frames at the plaintext port end without a CRC. Set the master and the \
             device to standard Modbus RTU"
        }
        (Diagnosis::UnknownAddress, _) => {
            "unknown address: the master polls an address that no site has. Add it to a site's \
             scada_addresses and reload"
        }
        (Diagnosis::ForeignAddress, _) => {
            "foreign address: replies come from an address that is not listed for the site. \
             Correct the device's address, or add it to the site's scada_addresses and reload"
        }
        (Diagnosis::BroadcastOff, _) => {
            "broadcast off: the master sends to a broadcast address, and the line carries no \
             broadcasts. To carry them, run `ssppctl provision` with --keep-keys --broadcast \
             signed. If a device uses that address, give it another"
        }
        (Diagnosis::Overload, _) => {
            "overload: there is more traffic than the line can carry. Poll or report less often, \
             or raise the speed"
        }
        (Diagnosis::LateReplies, _) => {
            "late replies: replies arrive after the master has given up. Lengthen its timeout"
        }
        (Diagnosis::PollsLost, _) => {
            "polls lost: many polls get no reply. Check the device, the line and the master's \
             timeout"
        }
        (Diagnosis::SecondMaster, _) => {
            "second master unit: another unit on the line has this unit's address. If a spare \
             master unit is connected, switch one of them off. Otherwise, something on the line \
             is repeating old messages"
        }
        (Diagnosis::NotEnrolled, _) => {
            "not enrolled: this master unit has no key with the site. Run `ssppctl standby \
             prepare` here, and name the site in the command that it prints"
        }
        (Diagnosis::Other, _) => "the unit reports a problem that this release does not know",
    }
}

/// What to add to those words for this unit, whose device seems to speak `heard`.
pub(super) fn advice(
    diagnosis: Diagnosis,
    settings: &Settings,
    heard: Option<ProtocolId>,
) -> Option<String> {
    let is_stream = settings.protocol.properties().is_stream;
    let transparent = || {
        let is_pair = settings.topology == Topology::PointToPoint;
        format!(
            "set protocol = \"transparent\" at both ends{}. Any bytes then cross, and a pause of \
             {} ms (plaintext.frame_pause_ms) ends a message",
            if is_pair { "" } else { " of a point-to-point link" },
            settings.frame_pause.as_millis()
        )
    };
    Some(match (diagnosis, heard) {
        (Diagnosis::DeviceNoise, Some(heard)) => {
            let len =
                heard.address_len().map(|len| format!(" and iec101.link_address_bytes = {len}"));
            let (title, name, len) =
                (heard.properties().title, heard.name(), len.unwrap_or_default());
            format!("They look like {title}, so set protocol = \"{name}\"{len} at every unit")
        }
        (Diagnosis::DeviceNoise, None) => {
            format!(
                "If the speed and parity are right, it is a protocol that the units do not know, so {}",
                transparent()
            )
        }
        (Diagnosis::CrcSwapped | Diagnosis::CrcMissing, _) => {
            format!("If you cannot, {}", transparent())
        }
        (Diagnosis::PeerPlaintext, _) if is_stream => {
            "In transparent mode, noise or a wrong baud on the line looks the same".into()
        }
        (Diagnosis::Overload, _) if is_stream && !settings.plaintext_wiring.has_flow_control => {
            "Part of the stream is lost. If the device can wait for CTS, set \
             plaintext.flow_control = \"rts-cts\""
                .into()
        }
        (Diagnosis::PortMissing, _) => "The field unit has lost its plaintext port".into(),
        (Diagnosis::SettingsDiffer, _) => {
            let len = settings.protocol.address_len()?;
            format!("Also compare iec101.link_address_bytes, which is {len} here")
        }
        _ => return None,
    })
}

impl Finding {
    /// `role` is that of the unit which made the diagnosis.
    pub fn new(diagnosis: Diagnosis, role: Role) -> Self {
        Self { code: code(diagnosis).into(), text: words(diagnosis, role).into() }
    }

    /// Names the first few of the addresses that it concerns.
    pub fn with_addresses(mut self, addresses: &BTreeSet<u16>) -> Self {
        let named: Vec<_> =
            addresses.iter().take(MAX_NAMED_ADDRESSES).map(u16::to_string).collect();
        let more = if addresses.len() > named.len() { " and others" } else { "" };
        if !named.is_empty() {
            self.text += &format!(" (address {}{more})", named.join(", "));
        }
        self
    }

    /// The text without its explanation.
    pub fn headline(&self) -> &str {
        self.text.split(':').next().unwrap_or_default()
    }

    pub fn key_unusable(why: &str) -> Self {
        let text = format!("key file unusable: {why} Then reload");
        Self { code: "key_unusable".into(), text }
    }

    pub(super) fn at_clear_drop(diagnosis: Diagnosis) -> Self {
        let mut finding = Self::new(diagnosis, Role::Master);
        if diagnosis == Diagnosis::RtuSilent {
            finding.text =
                "RTU silent: a clear drop does not answer. Check its RTU and the line".into();
        }
        finding
    }

    pub fn port_missing(why: &str) -> Self {
        let Self { code, text } = Self::new(Diagnosis::PortMissing, Role::Master);
        Self { code, text: format!("{text}: {why}") }
    }
}

pub fn describe_fault(fault: KeyFault) -> &'static str {
    match fault {
        KeyFault::CannotStore => "cannot write its key file",
        KeyFault::FileChanged => "has a key file that was changed while it ran, and needs a reload",
        KeyFault::Replacing => {
            "is waiting for this site's replacement unit. Connect that unit first"
        }
        KeyFault::OutOfStep => "lost track of the change of key. Run the command again",
        KeyFault::FileUnusable => {
            "has a key file that is missing, damaged or unreadable. Restore the file, or the \
             site will be cut off when that unit next starts or reloads"
        }
        KeyFault::FileVolatile => {
            "keeps its key file in memory or on an overlay, where a new key would not survive \
             a reboot"
        }
        KeyFault::NoBackup => "cannot write its backup, so the key stays as it is",
        KeyFault::FileShared => {
            "has one key file for several sites. Give each site its own copy, and reload"
        }
    }
}

pub fn describe_failure(failure: Failure) -> String {
    let fixed = match failure {
        Failure::NotMaster => "only the master unit sends management requests",
        Failure::TooManyJobs => "too many management requests are waiting",
        Failure::NoLine => "a port is missing, or no call is up",
        Failure::NoTurn => "the line was too busy to send the request",
        Failure::Silent => "no answer",
        Failure::NotUnderstood => "the unit answers handshakes, but not this request",
        Failure::Reloaded => "the site is not in the running config, or its keys were reloaded",
        Failure::OldSessionKept => {
            "the key was changed, but no session has opened with the new key yet"
        }
        Failure::OwnKeys(fault) => return format!("the master unit {}", describe_fault(fault)),
        Failure::FarKeys(fault) => return format!("the field unit {}", describe_fault(fault)),
    };
    fixed.into()
}

pub fn describe_rejection(Rejection(objection, about): Rejection) -> String {
    let words = match objection {
        Objection::Forbidden => "its config has remote_changes = false",
        Objection::Weaker => "that is weaker than what it has, and can be set only at the unit",
        Objection::Invalid => "that does not fit its other settings. Its log has the reason",
        Objection::CannotStore => {
            "it cannot write its config, or the change would not survive a reboot"
        }
        Objection::FileChanged => "its config was edited while it ran, and needs a reload",
        Objection::Busy => "it is trying another change. Wait for that to end",
        Objection::NotOnTrial => "it has gone back to its old settings",
        Objection::PortCannot => "its port cannot do that",
    };
    about.map_or(words.into(), |parameter| format!("{}: {words}", parameter.name()))
}
