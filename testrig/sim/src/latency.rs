//! What two units add to one request and its response, or to a stream, on the virtual clock.

use std::time::Duration;

use sspp_appliance::engine::{Role, Topology};

use crate::random::random;
use crate::{Link, LinkSpec};

const TURNAROUND: Duration = Duration::from_millis(20);
const PAUSE_BETWEEN_POLLS: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(60);

/// A request and its response.
pub type Exchange<'a> = (&'a [u8], &'a [u8]);

/// From the first octet of the request to the last of the response. `None` if either frame is lost
/// or changed.
fn time(link: &mut Link, (request, response): Exchange) -> Option<Duration> {
    let cross = |link: &mut Link, from: Role, frame: &[u8]| {
        // The end of a spoilt frame may have come since its poll was given up.
        link.take_heard(from.other());
        link.send(from, frame);
        link.hears(from.other(), frame, TIMEOUT).then_some(())
    };
    link.run_for(PAUSE_BETWEEN_POLLS);
    let start = link.now();
    cross(link, Role::Master, request)?;
    link.run_for(TURNAROUND);
    cross(link, Role::Field, response)?;
    Some(link.now().since(start))
}

/// The line's time for a stream, over its time from the first octet in to the last out. The
/// plaintext ports have flow control. `None` if it did not cross whole.
pub fn share_of_rate(spec: LinkSpec, len: usize) -> Option<f64> {
    let line_time = spec.settings[0].ciphertext.characters(len);
    let stream = random(&mut fastrand::Rng::with_seed(spec.seed), len);
    let mut link = Link::running(spec.with(|s| s.plaintext_wiring.has_flow_control = true));
    let start = link.now();
    link.send(Role::Field, &stream);
    let is_whole = link.hears(Role::Master, &stream, 2 * line_time + TIMEOUT);
    is_whole.then(|| line_time.div_duration_f64(link.now().since(start)))
}

/// The line's character times added to each exchange with the first drop, or `None` for one that
/// was lost. The bare cable runs at the line's speed.
pub fn added_to_each(spec: LinkSpec, exchanges: &[Exchange]) -> Vec<Option<f64>> {
    let character_s = spec.settings[0].ciphertext.character_time().as_secs_f64();
    let is_shared = spec.settings[0].topology != Topology::PointToPoint;
    let (mut bare, mut link) = (Link::bare(spec.clone()), Link::running(spec));
    if let Some(&first) = exchanges.first().filter(|_| is_shared) {
        // A poll opens this site's session, and the master calls the others once the line is idle.
        time(&mut link, first);
        link.run_for(TIMEOUT);
    }
    let measure = |&exchange| {
        let (bare, protected) = (time(&mut bare, exchange)?, time(&mut link, exchange)?);
        Some((protected.as_secs_f64() - bare.as_secs_f64()) / character_s)
    };
    exchanges.iter().map(measure).collect()
}
