//! What the analyzer has found: a line with sites on it, or the reason that there is none.

use std::collections::BTreeSet;
use std::time::Duration;

use sspp_appliance::config::Problem;
use sspp_appliance::scada::{AddressSet, ProtocolId, dnp3};
use sspp_appliance::serial::{Parity, SerialFormat};

use super::analyzer::{Analyzer, Tally};
use super::autobaud::Search;
use super::census::{Census, Site};

pub struct Findings {
    /// Of the line's main protocol, with only the sites that are certain and can be listed.
    pub census: Census,
    pub format: Option<SerialFormat>,
    /// The devices' own framing, on a Modbus ASCII line with 7 data bits.
    pub seven_bit_framing: Option<&'static str>,
    /// `None` for a capture, which has no times.
    pub span: Option<Duration>,
    pub tally: Tally,
    pub noise_len: u64,
    pub is_partly_protected: bool,
    pub uncertain_count: usize,
    /// DNP3's self-address and its reserved ones.
    pub special_addresses: AddressSet,
    pub other_protocols: Vec<(ProtocolId, AddressSet)>,
}

impl Findings {
    /// A capture has no `search`.
    pub fn of(mut analyzer: Analyzer, search: Option<Search>) -> Result<Self, Problem> {
        let mut censuses = std::mem::take(&mut analyzer.censuses);
        censuses.sort_by_key(|census| certain(census).map(|(_, site)| site.frames).sum::<u64>());
        let main = censuses
            .pop()
            .filter(|it| certain(it).any(|(address, _)| is_listable(it.protocol, address)));
        let Some(mut census) = main else { return Err(why_no_sites(&analyzer, search.as_ref())) };
        census.close();
        let uncertain_count = census.sites.len() - certain(&census).count();
        let protocol = census.protocol;
        let special_addresses = addresses(&census, |address| !is_listable(protocol, address));
        census.sites.retain(|&address, site| site.is_certain && is_listable(protocol, address));
        // The same frames of IEC 101 are in a census for each length of address.
        let mut names = BTreeSet::from([protocol.name()]);
        censuses.reverse();
        censuses.retain(|other| names.insert(other.protocol.name()));
        let others = censuses.iter().map(|other| (other.protocol, addresses(other, |_| true)));
        let is_plain_ascii = census.protocol == ProtocolId::ModbusAscii
            && analyzer.format.is_none_or(|format| format.parity == Parity::None);
        Ok(Self {
            census,
            format: analyzer.format,
            seven_bit_framing: analyzer.seven_bit_framing().filter(|_| is_plain_ascii),
            span: search.map(|_| analyzer.span),
            tally: analyzer.tally,
            noise_len: analyzer.noise_len(),
            is_partly_protected: is_protected(&analyzer),
            uncertain_count,
            special_addresses,
            other_protocols: others.filter(|(_, addresses)| !addresses.is_empty()).collect(),
        })
    }

    /// The line can have only one outstation, and so needs no site list.
    pub fn is_point_to_point(&self) -> bool {
        self.census.is_balanced || !self.census.protocol.has_addresses()
    }

    /// One port heard both directions, as on a two-wire bus or a simplex radio channel.
    pub fn seems_half_duplex(&self) -> bool {
        let is_answered = self.census.sites.values().any(|site| site.answered > 0);
        self.span.is_some() && self.census.ports.len() == 1 && is_answered
    }
}

fn certain(census: &Census) -> impl Iterator<Item = (u16, &Site)> {
    census.sites.iter().filter(|(_, site)| site.is_certain).map(|(&address, site)| (address, site))
}

fn addresses(census: &Census, is_wanted: impl Fn(u16) -> bool) -> AddressSet {
    certain(census).filter(|&(it, _)| is_wanted(it)).map(|(it, _)| it..=it).collect()
}

fn is_listable(protocol: ProtocolId, address: u16) -> bool {
    protocol != ProtocolId::Dnp3 || address <= dnp3::MAX_ADDRESS
}

/// Without a key only the markers can be checked, and noise has those by chance.
fn is_protected(analyzer: &Analyzer) -> bool {
    let Tally { messages, clean_messages, message_octets, .. } = analyzer.tally;
    (clean_messages >= 2 && clean_messages > messages / 2) || message_octets > analyzer.noise_len()
}

/// The flags of `pair` and `provision`. `seven_bit_framing` is the devices' own.
pub fn link_flags(
    protocol: ProtocolId,
    format: SerialFormat,
    seven_bit_framing: Option<&str>,
) -> String {
    let mut flags = format!("--protocol {} --baud {}", protocol.name(), format.baud);
    flags.extend(protocol.address_len().map(|len| format!(" --link-address-bytes {len}")));
    if format != SerialFormat::new_8n1(format.baud) {
        flags += &format!(" --framing {}", format.framing());
    }
    if let Some(framing) = seven_bit_framing.filter(|_| format.stop_bits == 1) {
        flags += &format!(" --plaintext-framing {framing}");
    }
    flags
}

/// For sound characters that make no frames.
fn transparent_advice(analyzer: &Analyzer) -> String {
    let advice = "for another protocol on a point-to-point link, use transparent mode";
    let Some(format) = analyzer.format else { return advice.into() };
    let Tally { telling_octets, even_octets, .. } = analyzer.tally;
    let seven_bit_framing = match even_octets {
        _ if format.parity != Parity::None || !analyzer.tally.is_sound() => None,
        0 => Some("7O1"),
        _ => (even_octets == telling_octets).then_some("7E1"),
    };
    let flags = link_flags(ProtocolId::Transparent, format, seven_bit_framing);
    let ms = analyzer.pause().as_micros().div_ceil(1000);
    format!(
        "{advice}, in which a pause of {ms} ms ends a message: `ssppctl pair {flags} \
         --frame-pause-ms {ms} --out line`. Add --duplex half if the two ends take turns on one channel"
    )
}

fn why_no_sites(analyzer: &Analyzer, search: Option<&Search>) -> Problem {
    let tally = &analyzer.tally;
    let octets = search.map_or(tally.octets, |search| search.octets);
    if octets == 0 && search.is_none() {
        return Problem::new("the capture is empty", "record the line while the master polls");
    }
    if octets == 0 {
        return Problem::new(
            "the line is silent: not one byte arrived",
            "wire the line to the port's receive pin and ground, see that the master is \
             polling, and listen for longer than one round of polls",
        );
    }
    if is_protected(analyzer) {
        return Problem::new(
            format!("the line is already protected: it carries SSPP messages ({})", tally.messages),
            "listen on the plaintext side of a unit",
        );
    }
    if tally.frames > 0 && analyzer.noise_len() < tally.telling_octets / 2 {
        return Problem::new(
            format!(
                "too few frames ({}) were addressed to a site to tell which sites exist",
                tally.frames
            ),
            "listen for at least two rounds of polls",
        );
    }
    let no_frames = format!("{octets} bytes hold no DNP3, Modbus or IEC 101 traffic");
    let Some(Search { tried, is_exhausted, .. }) = search else {
        return Problem::new(
            format!(
                "{no_frames}: noise, another protocol, or a capture made at the wrong baud rate"
            ),
            format!(
                "record it again with the port raw, or survey the port itself; {}",
                transparent_advice(analyzer)
            ),
        );
    };
    if let Some(format) = analyzer.format.filter(|_| tally.is_sound()) {
        let cause = format!("{no_frames}, though they are sound characters at {format}");
        return Problem::new(cause, transparent_advice(analyzer));
    }
    let formats = tried.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match (is_exhausted, tried.iter().all(|format| format.baud == tried[0].baud)) {
        (true, false) => Problem::new(
            format!(
                "{no_frames} at any baud rate tried: the line is noisy, inverted or in another \
                 protocol"
            ),
            "on RS-485 swap A and B; check the ground; for an unusual speed give --baud",
        ),
        (true, true) => Problem::new(
            format!(
                "{no_frames} at {formats}: the line is at another baud rate or parity, or is noisy"
            ),
            "leave out --baud and --framing, so that they are found by trying",
        ),
        (false, _) => Problem::new(
            format!("{no_frames} at {formats}: the line may be at another baud rate or parity"),
            "listen for longer, so that the rest are tried, or give the right --baud",
        ),
    }
}
