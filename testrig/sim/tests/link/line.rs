//! Helpers for lines with several drops. The drop at station `n` has SCADA address `16 + n`.

pub use sspp_appliance::engine::{Broadcast, Keying};
pub use sspp_sim::{Batching, Site, address_of};

use crate::common::*;

pub const MODES: [Broadcast; 3] = [Broadcast::Group, Broadcast::PerSite, Broadcast::Signed];
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

pub fn drops(protocol: ProtocolId, suite: Suite, baud: u32, count: usize) -> LinkSpec {
    LinkSpec::new(protocol, suite, baud).multi_drop(count)
}

/// Full duplex, then half.
pub fn both_duplexes(spec: LinkSpec) -> [LinkSpec; 2] {
    [spec.clone(), spec.half_duplex()]
}

/// One exchange, as a master with this timeout makes it. Returns how long it took.
pub fn exchange(
    link: &mut Link,
    station: usize,
    (request, response): (&[u8], &[u8]),
    timeout: Duration,
) -> Option<Duration> {
    let (start, gap) = (link.now(), link.settings(Master).plaintext.characters(4));
    link.send(Master, request);
    link.run_until_frame(station, request, start + timeout).then_some(())?;
    link.run_for(gap + ms(5));
    link.send(station, response);
    let took = link.run_until_frame(0, response, start + timeout).then(|| link.now().since(start));
    link.run_for(gap);
    took
}

/// Of the device at this address, which is behind this station.
pub fn poll_address(
    link: &mut Link,
    station: usize,
    address: u16,
    serial: u16,
) -> Option<Duration> {
    let protocol = link.settings(Master).protocol;
    let frames = [request_to, response_from].map(|frame| frame(protocol, address, serial));
    exchange(link, station, (&frames[0], &frames[1]), TIMEOUT)
}

pub fn poll_within(link: &mut Link, station: usize, timeout: Duration) -> Option<Duration> {
    let (protocol, address) = (link.settings(Master).protocol, address_of(station));
    let serials = (link.now().since(Instant::ORIGIN).as_millis()..).map(|serial| serial as u16);
    let mut exchanges =
        serials.map(|n| (request_to(protocol, address, n), response_from(protocol, address, n)));
    // A clear frame that holds a start marker by chance is logged as a damaged message.
    let has_marker = |frame: &[u8]| {
        frame
            .windows(2)
            .any(|pair| starts_message(pair) || FRAGMENT_STARTS.contains(&[pair[0], pair[1]]))
    };
    let frames = exchanges.find(|(one, other)| !has_marker(one) && !has_marker(other)).unwrap();
    exchange(link, station, (&frames.0, &frames.1), timeout)
}

pub fn poll(link: &mut Link, station: usize) -> Option<Duration> {
    poll_within(link, station, TIMEOUT)
}

/// With every drop polled once, and the traces of that cleared.
pub fn polled(spec: LinkSpec) -> Link {
    let mut link = Link::running(spec);
    for station in link.stations().skip(1) {
        assert!(poll(&mut link, station).is_some(), "the first poll of {station}");
    }
    link.run_for(ms(300));
    for station in link.stations() {
        link.take_heard(station);
        link.take_carried(station);
        link.take_events(station);
    }
    link
}

/// When each message on the line began, who sent it and its type, since the last call.
pub fn line_log(link: &mut Link) -> Vec<(Instant, usize, u8)> {
    let mut log = Vec::new();
    for station in link.stations() {
        let carried = link.take_carried(station);
        let threes = carried.windows(3).map(|three| (three[0].0, octets(three)));
        let starts = threes.filter(|(_, three)| starts_message(three));
        log.extend(starts.map(|(at, three)| (at, station, message_type(&three))));
    }
    log.sort();
    log
}

pub fn is_handshake(message_type: u8) -> bool {
    [OPN, ACK, BEG].contains(&message_type)
}

pub fn reported(link: &mut Link, station: usize, event: Event) -> bool {
    link.take_events(station).contains(&event)
}
