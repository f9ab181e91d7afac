//! Who spoke in one protocol: requests are paired with responses, and counted by site and poll.
//!
//! Times are those of the reads. With two ports, an adapter's batching can put a quick response
//! before its request, which then counts as unanswered.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sspp_appliance::config::MAX_SITES;
use sspp_appliance::scada::modbus::EXCEPTION_FLAG;
use sspp_appliance::scada::{Direction, ProtocolId};

use super::frame::{Frame, Kind, RequestKey, is_modbus_exception};
use super::gain::Gain;
use super::statistics::{Recent, Spread};

const MAX_POLLS: usize = 4 * MAX_SITES;
const MAX_MASTERS: usize = 8;
const MAX_LONE_RESPONSES: usize = 64;
/// A write that is heard again after this long is the master's retry, and not the device's echo.
const MAX_ECHO_DELAY: Duration = Duration::from_secs(1);
/// With this many requests and no response, a port is taken to hear only the master.
const ONE_WAY_REQUESTS: u64 = 8;

pub struct TimedFrame {
    pub frame: Frame,
    pub octets: Vec<u8>,
    pub port: usize,
    pub began_at: Duration,
    pub ended_at: Duration,
    pub is_clean: bool,
}

/// One request to one site, however often it was asked.
#[derive(Default)]
pub struct Poll {
    /// Among all polls, by when each was first heard.
    pub rank: usize,
    pub request_bytes: Spread,
    pub response_bytes: Spread,
    pub turnaround_ms: Spread,
    pub intervals: Recent,
    /// The quiet on the line before each request.
    pub pauses: Recent,
    last_asked_at: Option<Duration>,
    was_heard_clean: bool,
}

struct Request {
    request_key: RequestKey,
    len: usize,
    port: usize,
    ended_at: Duration,
    is_clean: bool,
}

/// Either half may have gone unheard.
#[derive(Default)]
struct Exchange {
    request: Option<Request>,
    response_len: usize,
    turnaround: Duration,
}

#[derive(Default)]
pub struct Site {
    /// Noise passes a 16-bit check now and then, so one Modbus frame proves nothing.
    pub is_certain: bool,
    pub frames: u64,
    pub answered: u64,
    pub unsolicited: u64,
    pub request_bytes: Spread,
    pub response_bytes: Spread,
    pub polls: BTreeMap<RequestKey, Poll>,
    pub gain: Gain,
    exchange: Exchange,
    is_in_unsolicited: bool,
    /// The function and size of responses whose requests were not heard.
    lone_responses: BTreeSet<(u8, usize)>,
}

/// What one port has carried, of frames whose direction is beyond doubt.
#[derive(Default, Clone, Copy)]
pub struct Directions {
    pub requests: u64,
    pub responses: u64,
}

pub struct Census {
    pub protocol: ProtocolId,
    pub sites: BTreeMap<u16, Site>,
    pub master_addresses: BTreeSet<u16>,
    pub broadcast_bytes: Spread,
    pub ports: Vec<Directions>,
    /// Some sites or polls found no room.
    pub is_full: bool,
    /// IEC 101 on which either end may begin an exchange.
    pub is_balanced: bool,
    /// Some frame has shown how long a link address of IEC 101 is.
    pub has_fixed_frames: bool,
    poll_count: usize,
    /// Of the last frame: its address, and when it ended.
    last: Option<(u16, Duration)>,
}

impl Census {
    pub fn new(protocol: ProtocolId, port_count: usize) -> Self {
        Self {
            protocol,
            sites: BTreeMap::new(),
            master_addresses: BTreeSet::new(),
            broadcast_bytes: Spread::default(),
            ports: vec![Directions::default(); port_count],
            is_full: false,
            is_balanced: false,
            has_fixed_frames: false,
            poll_count: 0,
            last: None,
        }
    }

    pub fn add(&mut self, timed: &TimedFrame) {
        let Frame { mut address, master_address, len, kind, is_certain, .. } = timed.frame;
        if kind == Kind::SingleCharacter {
            let last = self.last.filter(|(last, _)| self.sites.contains_key(last));
            let Some((last, _)) = last else { return };
            address = last;
        } else if timed.is_clean {
            self.is_balanced |= timed.frame.shows_balanced_line;
            self.has_fixed_frames |= !is_certain;
        }
        if self.master_addresses.len() < MAX_MASTERS {
            self.master_addresses.extend(master_address);
        }
        if kind == Kind::Broadcast {
            if timed.is_clean || is_certain {
                self.broadcast_bytes.add(len as f64);
            }
        } else if self.sites.len() < MAX_SITES || self.sites.contains_key(&address) {
            let mut site = self.sites.remove(&address).unwrap_or_default();
            let answered_before = site.answered;
            self.add_to_site(&mut site, timed);
            let is_from_master = match kind {
                Kind::Request(_) | Kind::MoreRequest | Kind::Other => true,
                Kind::Primary(_) => !self.is_balanced,
                Kind::Either(_) => site.answered == answered_before,
                _ => false,
            };
            let direction = if is_from_master { Direction::Request } else { Direction::Response };
            let is_answer = !matches!(kind, Kind::Primary(_));
            site.gain.add(self.protocol.grammar(direction), &timed.octets, is_answer);
            self.sites.insert(address, site);
        } else {
            self.is_full = true;
        }
        self.last = Some((address, timed.ended_at));
    }

    /// Counts the exchanges that were still open.
    pub fn close(&mut self) {
        self.sites.values_mut().for_each(Site::close_exchange);
    }

    fn add_to_site(&mut self, site: &mut Site, timed: &TimedFrame) {
        let TimedFrame { frame: Frame { kind, len, .. }, port, .. } = *timed;
        site.frames += 1;
        site.is_certain |= timed.frame.is_certain;
        match kind {
            Kind::Primary(_) if self.is_balanced => {
                site.close_exchange();
                site.unsolicited += 1;
            }
            Kind::SingleCharacter if site.unanswered().is_some() => site.answer(timed),
            Kind::Request(request_key) | Kind::Primary(request_key) => {
                self.ports[port].requests += 1;
                self.ask(site, request_key, timed);
            }
            Kind::Response { function } => {
                self.ports[port].responses += 1;
                site.is_in_unsolicited = false;
                if self.awaited(site, function, timed).is_some() {
                    site.answer(timed);
                } else {
                    site.add_lone_response(function, timed);
                }
            }
            Kind::Either(request_key) if self.is_answer(site, request_key, timed) => {
                site.answer(timed);
            }
            Kind::Either(request_key) => self.ask(site, request_key, timed),
            Kind::MoreRequest => site.exchange.request.iter_mut().for_each(|request| {
                (request.len, request.ended_at) = (request.len + len, timed.ended_at);
            }),
            Kind::MoreResponse if !site.is_in_unsolicited && site.exchange.response_len > 0 => {
                site.exchange.response_len += len;
            }
            Kind::Unsolicited => {
                site.unsolicited += 1;
                site.is_in_unsolicited = true;
            }
            Kind::LinkAnswer
                if site.unanswered().is_some_and(|it| it.request_key.function.is_none()) =>
            {
                site.answer(timed);
            }
            Kind::MoreResponse
            | Kind::LinkAnswer
            | Kind::SingleCharacter
            | Kind::Other
            | Kind::Broadcast => {}
        }
    }

    /// The request that a response with this function would answer.
    fn awaited<'a>(&self, site: &'a Site, function: u8, it: &TimedFrame) -> Option<&'a Request> {
        // Modbus has one request out at a time.
        let is_next = self.last.is_some_and(|(address, _)| address == it.frame.address);
        site.unanswered().filter(|request| {
            let asked = request.request_key.function;
            let fits = [function, function & !EXCEPTION_FLAG].map(Some).contains(&asked);
            if self.protocol.properties().has_master_timeout {
                is_next && fits
            } else {
                asked.is_some()
            }
        })
    }

    /// Of a Modbus frame that could be going either way.
    fn is_answer(&self, site: &Site, request_key: RequestKey, timed: &TimedFrame) -> bool {
        let Some(function) = request_key.function else { return false };
        let Some(request) = self.awaited(site, function, timed) else { return false };
        let Directions { requests, responses } = self.ports[timed.port];
        let hears_both = responses > 0 || (self.ports.len() == 1 && requests < ONE_WAY_REQUESTS);
        let is_prompt = timed.began_at <= request.ended_at + MAX_ECHO_DELAY;
        match function {
            _ if request.port != timed.port => true,
            1..=4 => hears_both && request_key != request.request_key,
            5 | 6 | 8 | 22 => hears_both && request_key == request.request_key && is_prompt,
            _ => hears_both && (request_key != request.request_key || is_prompt),
        }
    }

    fn ask(&mut self, site: &mut Site, request_key: RequestKey, timed: &TimedFrame) {
        let TimedFrame { frame: Frame { len, .. }, port, began_at, ended_at, is_clean, .. } =
            *timed;
        site.close_exchange();
        site.exchange.request = Some(Request { request_key, len, port, ended_at, is_clean });
        if !site.polls.contains_key(&request_key) && self.poll_count == MAX_POLLS {
            self.is_full = true;
            return;
        }
        let poll = site.polls.entry(request_key).or_insert_with(|| {
            self.poll_count += 1;
            Poll { rank: self.poll_count, ..Poll::default() }
        });
        site.is_certain |= is_clean && poll.was_heard_clean;
        poll.was_heard_clean |= is_clean;
        if let Some(before) = poll.last_asked_at.replace(began_at) {
            poll.intervals.add(began_at.saturating_sub(before));
        }
        if let Some((_, quiet_since)) = self.last {
            poll.pauses.add(began_at.saturating_sub(quiet_since));
        }
    }
}

impl Site {
    /// That of the poll that is asked most often.
    pub fn period(&self) -> Option<Duration> {
        self.polls.values().max_by_key(|poll| poll.request_bytes.count)?.intervals.median()
    }

    fn unanswered(&self) -> Option<&Request> {
        self.exchange.request.as_ref().filter(|_| self.exchange.response_len == 0)
    }

    fn answer(&mut self, response: &TimedFrame) {
        let Some(request) = &self.exchange.request else { return };
        self.answered += 1;
        self.is_certain |= request.is_clean || response.is_clean || self.answered > 1;
        self.exchange.turnaround = response.began_at.saturating_sub(request.ended_at);
        self.exchange.response_len = response.frame.len;
    }

    fn add_lone_response(&mut self, function: u8, response: &TimedFrame) {
        self.close_exchange();
        self.exchange.response_len = response.frame.len;
        // Half of all function codes are exceptions, so they are what noise mostly looks like.
        if response.is_clean && !is_modbus_exception(function) {
            let shape = (function, response.frame.len);
            self.is_certain |= self.lone_responses.contains(&shape);
            if self.lone_responses.len() < MAX_LONE_RESPONSES {
                self.lone_responses.insert(shape);
            }
        }
    }

    fn close_exchange(&mut self) {
        let Exchange { request, response_len, turnaround } = std::mem::take(&mut self.exchange);
        if response_len > 0 {
            self.response_bytes.add(response_len as f64);
        }
        let Some(Request { request_key, len, .. }) = request else { return };
        self.request_bytes.add(len as f64);
        let Some(poll) = self.polls.get_mut(&request_key) else { return };
        poll.request_bytes.add(len as f64);
        if response_len > 0 {
            poll.response_bytes.add(response_len as f64);
            poll.turnaround_ms.add(turnaround.as_secs_f64() * 1e3);
        }
    }
}
