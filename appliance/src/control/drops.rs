//! What status and the log say of a dropped frame: why, and what to do about it.

use crate::engine::{DropReason, Side};
use crate::scada::CrcFault;

pub fn code(reason: DropReason) -> &'static str {
    match reason {
        DropReason::Expired(_) | DropReason::QueueFull(_) => "overload",
        DropReason::Superseded => "superseded",
        DropReason::Starved => "cut_short",
        DropReason::GuardTripped => "release_guard",
        DropReason::TooLongToKey => "too_long_to_key",
        DropReason::KeyingFailed => "keying_failed",
        DropReason::Reloaded => "reloaded",
        DropReason::Discarded => "discarded",
        DropReason::NoRoute => "unknown_address",
        DropReason::BroadcastOff => "broadcast_off",
        DropReason::SiteSilent(_) => "no_session",
        DropReason::UnknownSource(_) | DropReason::ForeignAddress(_) => "foreign_address",
        DropReason::ForgedBroadcast => "forged_broadcast",
        DropReason::PlaintextRefused => "plaintext",
        DropReason::LateReply | DropReason::NotAsked(_) => "late_reply",
        DropReason::LostOnLine => "lost",
        DropReason::DelayedReply => "delayed_reply",
        DropReason::OthersFrame => "other_master",
        DropReason::BadCrc(CrcFault::Swapped) => "crc_swapped",
        DropReason::BadCrc(CrcFault::Missing) => "crc_missing",
    }
}

pub fn describe(reason: DropReason) -> String {
    let overload = |side: Side, why| {
        let port = side.name();
        format!(
            "there is more traffic than the {port} port can carry, and {why}. Poll or report \
             less often, or raise that port's speed"
        )
    };
    let text = match reason {
        DropReason::Expired(side) => {
            return overload(side, "the frame waited longer than max_delay_ms");
        }
        DropReason::QueueFull(side) => return overload(side, "the queue is full"),
        DropReason::SiteSilent(peer) => {
            return format!(
                "unit {peer} did not answer a handshake. Check its power, the line and the key"
            );
        }
        DropReason::UnknownSource(peer) => {
            return format!(
                "unit {peer} sent it from a SCADA address that no site has. If the device is \
                 at that site, add the address to the site's scada_addresses at the master unit \
                 and reload"
            );
        }
        DropReason::ForeignAddress(peer) => {
            return format!(
                "unit {peer} sent it from another site's SCADA address. Check the addresses of \
                 the devices behind unit {peer}. If they are right, the unit may be stolen, so \
                 revoke its site"
            );
        }
        DropReason::NotAsked(peer) => {
            return format!(
                "it is a single character from unit {peer}, whose answer the master was not \
                 waiting for. Lengthen the master's timeout"
            );
        }
        DropReason::Discarded => {
            "a port was lost or full, a call ended, or ssppd was held up. The log says which"
        }
        DropReason::LostOnLine => {
            "its message was lost on the line, so those bytes are missing from the stream. Check \
             the line for noise or breaks"
        }
        DropReason::Superseded => {
            "the master gave up on it, and sent a newer request while it was waiting. If \
             modbus.hold_off_ms is set, remove it to send every request"
        }
        DropReason::Starved => {
            "it was cut short in early release, because its bytes came late or it had an \
             unexpected length. If this happens again, set ciphertext.delivery = \"batched\""
        }
        DropReason::GuardTripped => {
            "the release guard stopped a genuine Modbus frame. If the frame is sent again, the \
             unit will verify it first and then pass it on"
        }
        DropReason::TooLongToKey => {
            "sending it would take longer than max_key_down_ms. Raise that setting"
        }
        DropReason::KeyingFailed => "the transmitter could not be kept on. Check the modem and CTS",
        DropReason::Reloaded => "a reload changed its site or its key",
        DropReason::NoRoute => {
            "it is for a SCADA address that no site has. Add the address to a site's \
             scada_addresses and reload, or take it out of the master's poll list"
        }
        DropReason::BroadcastOff => {
            "it is a broadcast, and the setting `broadcast` is off. To carry broadcasts, run \
             `ssppctl provision` with --keep-keys --broadcast signed. If a device uses this \
             address, give it another"
        }
        DropReason::ForgedBroadcast => {
            "it is for one device, but was sent with the broadcast key. A field unit may be \
             stolen"
        }
        DropReason::PlaintextRefused => {
            "it came in plaintext on the line, and no clear drop has its address"
        }
        DropReason::LateReply => {
            "it is a late reply, and the master had moved on. Lengthen the master's timeout"
        }
        DropReason::DelayedReply => {
            "it is a Modbus reply that was delayed by other traffic, so the master may have \
             given up. If the master waits longer than the units assume, set \
             modbus.master_timeout_ms at each unit"
        }
        DropReason::OthersFrame => {
            "it belongs to another master or device on the same bus. Nothing needs doing"
        }
        DropReason::BadCrc(CrcFault::Swapped) => {
            "its two CRC bytes are swapped. Set the master and the device to standard Modbus RTU"
        }
        DropReason::BadCrc(CrcFault::Missing) => {
            "it has no CRC. Set the master and the device to standard Modbus RTU"
        }
    };
    text.into()
}
