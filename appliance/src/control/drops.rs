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
        DropReason::NoRoute => "unknown_address",
        DropReason::BroadcastOff => "broadcast_off",
        DropReason::SiteSilent(_) => "no_session",
        DropReason::UnknownSource(_) | DropReason::ForeignAddress(_) => "foreign_address",
        DropReason::ForgedBroadcast => "forged_broadcast",
        DropReason::PlaintextRefused => "plaintext",
        DropReason::LateReply => "late_reply",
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
            "more traffic than the {port} port can carry, and {why}. Poll or report less often, \
             or raise that port's speed"
        )
    };
    let text = match reason {
        DropReason::Expired(side) => return overload(side, "it waited longer than max_delay_ms"),
        DropReason::QueueFull(side) => return overload(side, "the queue is full"),
        DropReason::SiteSilent(peer) => {
            return format!(
                "unit {peer} did not answer a handshake. Check its power, the line and the key"
            );
        }
        DropReason::UnknownSource(peer) => {
            return format!(
                "unit {peer} sent it, and its SCADA address is not that site's. If the device is \
                 there, add the address to the site's scada_addresses at the master unit and reload"
            );
        }
        DropReason::ForeignAddress(peer) => {
            return format!(
                "unit {peer} sent it, and its SCADA address is not that site's but another's. \
                 Check the addresses of that site's devices; if they are right, revoke the site"
            );
        }
        DropReason::Superseded => {
            "the master sent a newer request during modbus.hold_off_ms. Remove that setting to \
             send every request"
        }
        DropReason::Starved => {
            "it was cut short in early release, by an unsteady line or a broken length rule. If \
             this recurs, set ciphertext.delivery = \"batched\""
        }
        DropReason::GuardTripped => {
            "the release guard stopped a genuine Modbus frame. Its repeats will be held back, and pass"
        }
        DropReason::TooLongToKey => "it would take longer than max_key_down_ms. Raise that setting",
        DropReason::KeyingFailed => "the transmitter could not be kept on. Check the modem and CTS",
        DropReason::Reloaded => "a reload changed its site or its key",
        DropReason::NoRoute => {
            "it is for a SCADA address that no site has. Add that to a site's scada_addresses here \
             and reload, or stop the master polling it"
        }
        DropReason::BroadcastOff => {
            "it is a broadcast, and the setting `broadcast` is off. Provision the line with \
             --keep-keys --broadcast signed; a device that answers at this address needs one of its own"
        }
        DropReason::ForgedBroadcast => {
            "it is for one device, and came under the group key. A field unit may be stolen"
        }
        DropReason::PlaintextRefused => {
            "it came in plaintext on the line, and its address is not a clear drop's"
        }
        DropReason::LateReply => {
            "it is a late Modbus reply, and the master had moved on. Lengthen the master's timeout"
        }
        DropReason::DelayedReply => {
            "a handshake, a management request or a queue made a Modbus reply so late that the \
             master may have given up. If it waits longer, set modbus.master_timeout_ms at each \
             unit"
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
