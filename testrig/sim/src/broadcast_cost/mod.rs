//! What a broadcast costs a multi-drop line, for `sspp-rig broadcast`.

mod modules;

use std::error::Error;
use std::time::Duration;

use serde::Serialize;
use sspp_appliance::config::check_broadcast;
use sspp_appliance::engine::{Broadcast, Role};

use crate::{Link, LinkSpec};
use modules::Modules;

const BROADCASTS: u32 = 20;
const IDLE_BEFORE_BROADCAST: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(60);
const STEP: Duration = Duration::from_millis(10);
const MAX_STEPS: u32 = 360_000;

#[derive(Serialize)]
pub struct Cost {
    /// Whether `ssppctl provision` accepts the line.
    is_allowed: bool,
    tag_bytes: usize,
    /// The mean message, with its markers and escapes.
    bytes: f64,
    /// The mean, beyond a bare cable's, until the last site has the whole frame.
    delay_ms: f64,
    /// What the mode adds to one handshake with every site.
    key_bytes: usize,
    /// After one site is revoked, on an idle line, until each other has the new keys.
    renewal_s: f64,
    sign_us: f64,
    verify_us: f64,
}

fn take_line_len(link: &mut Link) -> usize {
    link.stations().map(|station| link.take_carried(station).len()).sum()
}

/// Runs until each of these stations has opened a session, and returns how long that took.
fn await_sessions(link: &mut Link, mut waiting: Vec<usize>) -> Result<Duration, &'static str> {
    for step in 0..MAX_STEPS {
        waiting.retain(|&station| link.sessions_opened(station) == 0);
        if waiting.is_empty() {
            return Ok(STEP * step);
        }
        link.run_for(STEP);
    }
    Err("a site opened no session")
}

/// With every session open.
fn started(spec: LinkSpec) -> Result<Link, &'static str> {
    let mut link = Link::powered(spec);
    let sites = link.stations().skip(1).collect();
    await_sessions(&mut link, sites)?;
    take_line_len(&mut link);
    Ok(link)
}

fn time_to_all_sites(link: &mut Link, frame: &[u8]) -> Result<Duration, &'static str> {
    link.run_for(IDLE_BEFORE_BROADCAST);
    let start = link.now();
    link.send(Role::Master, frame);
    for station in link.stations().skip(1) {
        if !link.hears(station, frame, TIMEOUT) {
            return Err("a site missed a broadcast");
        }
    }
    Ok(link.now().since(start))
}

fn time_to_renew(link: &mut Link) -> Result<Duration, &'static str> {
    let mut settings = link.settings(Role::Master).clone();
    let revoked = settings.peers.pop().ok_or("the line has no site")?;
    let others = (1..=settings.peers.len()).collect();
    link.disk(Role::Master).records.remove(&revoked.address);
    link.reload(Role::Master, settings);
    await_sessions(link, others)
}

/// Times on the line are the virtual clock's, and the processor's are real.
pub fn measure(spec: LinkSpec, mode: Broadcast, frame: &[u8]) -> Result<Cost, Box<dyn Error>> {
    mode.proof().ok_or("that mode has no broadcasts")?;
    let plain = Modules::connect(&spec.clone().with_broadcast(Broadcast::Off))?;
    let spec = spec.with_broadcast(mode);
    let (master, mut modules) = (spec.settings[0].clone(), Modules::connect(&spec)?);
    let (sign, verify) = modules.time(frame)?;
    let bare = time_to_all_sites(&mut Link::bare(spec.clone()), frame)?;
    let mut link = started(spec)?;
    let mut total = Duration::ZERO;
    for _ in 0..BROADCASTS {
        total += time_to_all_sites(&mut link, frame)?.saturating_sub(bare);
    }
    let bytes = take_line_len(&mut link) as f64 / f64::from(BROADCASTS);
    Ok(Cost {
        is_allowed: check_broadcast(&master, master.peers.len()).is_ok(),
        tag_bytes: master.session.data_tag_len(),
        bytes,
        delay_ms: (total / BROADCASTS).as_secs_f64() * 1e3,
        key_bytes: modules.handshakes_len.saturating_sub(plain.handshakes_len),
        renewal_s: time_to_renew(&mut link)?.as_secs_f64(),
        sign_us: sign.as_secs_f64() * 1e6,
        verify_us: verify.as_secs_f64() * 1e6,
    })
}
