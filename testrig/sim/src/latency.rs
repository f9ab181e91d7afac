//! What two units add to one request and its response, on the virtual clock.

use std::time::Duration;

use sspp_appliance::engine::Role;

use crate::{Link, LinkSpec};

const TURNAROUND: Duration = Duration::from_millis(20);
const PAUSE_BETWEEN_POLLS: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(60);

/// From the first octet of the request to the last of the response. `None` if either frame is lost
/// or changed.
fn exchange(link: &mut Link, request: &[u8], response: &[u8]) -> Option<Duration> {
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
    let bare = exchange(&mut Link::bare(spec.clone()), request, response)?;
    let mut link = Link::running(spec);
    let measure = || {
        link.run_for(PAUSE_BETWEEN_POLLS);
        let protected = exchange(&mut link, request, response)?;
        Some((protected.as_secs_f64() - bare.as_secs_f64()) / character_time.as_secs_f64())
    };
    std::iter::repeat_with(measure).take(count).collect()
}
