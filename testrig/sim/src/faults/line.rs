//! The line that a seed draws.

use std::time::Duration;

use fastrand::Rng;
use sspp::{COMPACT_TAG_LENS, Suite};
use sspp_appliance::engine::{Broadcast, Delivery, Topology};
use sspp_appliance::scada::ProtocolId;
use sspp_appliance::serial::SerialFormat;

use crate::frames::is_allowed;
use crate::random::{one_in, pick};
use crate::world::line::Line;
use crate::{Batching, LinkSpec, MASTER, Uart};

/// The protocol allows two crystals to differ by twice this.
const MAX_DRIFT_PPM: i32 = 100;
const MIN_LIFETIME: Duration = Duration::from_secs(10);

pub(super) fn draw_line(rng: &mut Rng, suite: Suite, needs_standby: bool) -> Line {
    use ProtocolId::*;
    let iec101 = pick(rng, &[Iec101, Iec101, Iec101NoAddress, Iec101TwoOctets]);
    let protocol =
        pick(rng, &[Dnp3, Dnp3, ModbusRtu, ModbusRtu, ModbusAscii, iec101, iec101, Transparent]);
    let baud = pick(rng, &[1200, 2400, 9600, 9600, 19_200, 115_200]);
    let plaintext_baud = pick(rng, &[baud, baud, baud, 115_200, baud.min(9600)]);
    // Only then does it pay to wait for a difference.
    let plaintext_baud =
        if suite.has_differences() && rng.bool() { 115_200 } else { plaintext_baud };
    let [plaintext, line] = [plaintext_baud, baud].map(SerialFormat::new_8n1);
    let mut spec = LinkSpec::with_ports(protocol, suite, plaintext, line);
    let count = rng.usize(2..=3);
    spec = match rng.u8(..6) {
        0 if is_allowed(protocol, Topology::Mixed) => spec.mixed(count, 2),
        0 | 1 if is_allowed(protocol, Topology::MultiDrop) => spec.multi_drop(count),
        _ => spec,
    };
    spec = draw_wiring(rng, spec);
    spec = draw_sessions(rng, spec);
    if one_in(rng, 4) || needs_standby {
        spec = spec.with_standby();
        spec.bus.masters_are_apart = spec.bus.two_wire && one_in(rng, 3);
    }
    spec.drift_ppm.fill_with(|| {
        let any = rng.i32(-MAX_DRIFT_PPM..=MAX_DRIFT_PPM);
        pick(rng, &[-MAX_DRIFT_PPM, any, MAX_DRIFT_PPM])
    });
    if one_in(rng, 3) {
        spec.uart = pick(rng, &[Uart::Ns16550a, Uart::Pl011, Uart::FtdiLowered]);
    }
    spec.seed = rng.u64(..);
    Line { has_fifos: rng.bool(), has_varied_traffic: true, ..Line::new(spec) }
}

fn draw_wiring(rng: &mut Rng, mut spec: LinkSpec) -> LinkSpec {
    if one_in(rng, 3) {
        spec = spec.half_duplex();
        let has_clear_drop = spec.has_unit.contains(&false);
        match rng.u8(..4) {
            0 => {
                spec.bus.echo = true;
                spec = spec.with(|s| s.ciphertext_wiring.echo = true);
            }
            // A clear drop has no unit to key its modem.
            1 if !has_clear_drop => {
                spec.bus.deaf_time = Duration::from_millis(8);
                spec = spec.keyed(Duration::from_millis(10), Duration::from_millis(2));
            }
            _ => {}
        }
    } else if one_in(rng, 8) {
        spec.bus.batching = Some(Batching { period: Duration::from_millis(16), max_len: 512 });
        spec = spec.with(|s| s.delivery = Delivery::Batched);
    }
    spec
}

fn draw_sessions(rng: &mut Rng, spec: LinkSpec) -> LinkSpec {
    let settings = &spec.settings[MASTER];
    let shortest = settings.min_session_lifetime().max(MIN_LIFETIME).as_secs() + 1;
    let lifetime = Duration::from_secs(pick(rng, &[shortest, 4 * shortest, 3600]));
    let is_fast = settings.ciphertext.baud >= 9600;
    let max_delay = Duration::from_secs(if rng.bool() && is_fast { 1 } else { 3 });
    let has_group = rng.bool() && settings.topology != Topology::PointToPoint;
    // Not signed ones: OpenSSL draws a signature's nonce, so their seeds would not replay.
    let mode =
        if has_group { pick(rng, &[Broadcast::Group, Broadcast::PerSite]) } else { Broadcast::Off };
    let tag_len = if one_in(rng, 4) { rng.usize(COMPACT_TAG_LENS) } else { 8 };
    spec.with(|s| {
        s.session.session_lifetime = lifetime;
        s.session.max_delay = max_delay;
        s.session.compact_tag_len = tag_len;
        s.broadcast = mode;
    })
}
