//! A field unit's alarms in words, for the master unit's status and log.

use sspp::Alarm;

pub fn describe(alarm: Alarm) -> &'static str {
    match alarm {
        Alarm::Restart => "restarted",
        Alarm::BadMac => "refused a message that was forged, or altered by noise",
        Alarm::Replayed => "refused a replayed message",
        Alarm::Late => "refused a late message",
        Alarm::PlaintextPortLost => "lost its plaintext port",
        Alarm::PlaintextPortBack => "reopened its plaintext port",
        Alarm::CiphertextPortLost => "lost its ciphertext port for a time",
        Alarm::ConfigChanged => "took a changed config",
    }
}
