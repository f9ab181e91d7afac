//! What two units add to one request and its response, on the virtual clock.

use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::Role;

use crate::link::{Link, LinkSpec};
use crate::wire::Wire;

const TURNAROUND: Duration = Duration::from_millis(20);
const PAUSE_BETWEEN_POLLS: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(60);

/// From the first octet of the request to the last of the response, over a bare cable.
fn bare_exchange(character_time: Duration, request: &[u8], response: &[u8]) -> Duration {
    let cross = |frame: &[u8], start: Instant| {
        let mut wire = Wire::new(character_time);
        wire.send(frame, start);
        let arrivals =
            std::iter::from_fn(|| wire.next_arrival().inspect(|&at| drop(wire.take_arrived(at))));
        arrivals.last().unwrap_or(start)
    };
    cross(response, cross(request, Instant::ORIGIN) + TURNAROUND).since(Instant::ORIGIN)
}

/// The same through the link. `None` if either frame is lost or changed.
fn protected_exchange(link: &mut Link, request: &[u8], response: &[u8]) -> Option<Duration> {
    let cross = |link: &mut Link, from: Role, frame: &[u8]| {
        link.send(from, frame);
        link.run_until_heard(from.other(), frame.len(), TIMEOUT);
        link.take_heard(from.other()).iter().map(|(_, octet)| octet).eq(frame).then_some(())
    };
    let start = link.now();
    cross(link, Role::Master, request)?;
    link.run_for(TURNAROUND);
    cross(link, Role::Field, response)?;
    Some(link.now().since(start))
}

/// The character times added to each of `count` exchanges.
pub fn added_characters(
    spec: LinkSpec,
    request: &[u8],
    response: &[u8],
    count: usize,
) -> Option<Vec<f64>> {
    let character_time = spec.settings[0].ciphertext.character_time();
    let bare = bare_exchange(character_time, request, response);
    let mut link = Link::running(spec);
    let measure = || {
        link.run_for(PAUSE_BETWEEN_POLLS);
        let protected = protected_exchange(&mut link, request, response)?;
        Some((protected.as_secs_f64() - bare.as_secs_f64()) / character_time.as_secs_f64())
    };
    std::iter::repeat_with(measure).take(count).collect()
}
