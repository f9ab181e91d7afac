//! A group's modules with no engine and no line: what its keys and proofs cost by themselves.

use std::error::Error;
use std::time::{Duration, Instant as RealInstant};

use sspp::{CryptoError, Endpoint, Event, Instant, Received};

use crate::LinkSpec;

const ROUNDS: u32 = 201;
const ROUND_PERIOD: Duration = Duration::from_millis(100);

pub(super) struct Modules {
    sender: Endpoint,
    last_member: Endpoint,
    /// Of one handshake with every member.
    pub handshakes_len: usize,
}

/// Returns whether the octets gave a verified payload.
fn hear(to: &mut Endpoint, line: &[u8], now: Instant) -> Result<bool, CryptoError> {
    line.iter().try_fold(false, |is_verified, &octet| {
        to.receive(octet, now)?;
        let is_it = |event: &Event| matches!(event, Event::Payload(Received::Verified { .. }));
        Ok(std::iter::from_fn(|| to.poll_event()).filter(is_it).count() > 0 || is_verified)
    })
}

fn pass_control(from: &mut Endpoint, to: &mut Endpoint) -> Result<usize, CryptoError> {
    let mut line = Vec::new();
    from.send_control(Instant::ORIGIN, &mut line)?;
    hear(to, &line, Instant::ORIGIN)?;
    Ok(line.len())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

impl Modules {
    pub fn connect(spec: &LinkSpec) -> Result<Self, Box<dyn Error>> {
        let (mut sender, mut last_member, mut handshakes_len) = (spec.endpoint(0), None, 0);
        for station in 1..spec.settings.len() {
            let member = last_member.insert(spec.endpoint(station));
            sender.connect(spec.settings[station].session.address);
            handshakes_len += pass_control(&mut sender, member)?;
            handshakes_len += pass_control(member, &mut sender)?;
            handshakes_len += pass_control(&mut sender, member)?;
        }
        Ok(Self { sender, last_member: last_member.ok_or("the line has no site")?, handshakes_len })
    }

    /// The median times to make a whole broadcast, and to receive and check it.
    pub fn time(&mut self, frame: &[u8]) -> Result<(Duration, Duration), Box<dyn Error>> {
        let (mut signing, mut verifying) = (Vec::new(), Vec::new());
        for round in 1..=ROUNDS {
            let (now, mut line) = (Instant::ORIGIN + ROUND_PERIOD * round, Vec::new());
            let started = RealInstant::now();
            self.sender.begin_data(sspp::Outgoing::BROADCAST, now, &mut line)?;
            self.sender.push_data(frame, &mut line)?;
            self.sender.finish_data(&mut line)?;
            signing.push(started.elapsed());
            let started = RealInstant::now();
            let is_verified = hear(&mut self.last_member, &line, now)?;
            verifying.push(started.elapsed());
            if !is_verified {
                return Err("a member refused a broadcast".into());
            }
        }
        Ok((median(signing), median(verifying)))
    }
}
