//! Gets a TCP port its next connection, by connecting or by listening. Nothing here waits.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use sspp::Instant;

use super::admission::{self, Client, Traffic, Verdict};
use super::dialer::Dialer;
use super::error::DaemonError;
use super::poller::{Poller, Registration, Source};
use crate::config::{Problem, TcpPort};
use crate::port::{Connection, InputMeter, Spec};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(4);
/// A connection that lasts this long ends the back-off.
const STEADY_TIME: Duration = Duration::from_secs(10);
/// Between rounds of accepting, so that a flood of clients cannot take the processor.
const ACCEPT_INTERVAL: Duration = Duration::from_millis(20);
/// More than a listener's backlog.
const MAX_ACCEPTED_AT_ONCE: usize = 256;
/// A terminal server begins with what its port received while nobody was connected.
const BACKLOG_TIME: Duration = Duration::from_millis(250);
const RFC2217_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) enum Outcome {
    Connected(Connection),
    Failed(Problem),
    /// Another client has the port.
    Refused(SocketAddr),
}

enum Means {
    Dialer(Rc<Dialer>),
    Listener(Rc<TcpListener>),
}

/// A connection that is not yet the port.
struct Candidate {
    connection: Connection,
    since: Instant,
    /// Its input is dropped until then.
    ready_at: Instant,
    wake_at: Option<Instant>,
    registration: Option<Registration>,
}

pub(super) struct Connector {
    pub port: TcpPort,
    pub spec: Spec,
    /// Its source in the poller has something.
    pub has_news: bool,
    /// The connection that is the port.
    pub holder: Option<Client>,
    means: Means,
    source: Source,
    /// While an answer or a client is awaited. Otherwise that begins again at `resume_at`.
    registration: Option<Registration>,
    resume_at: Option<Instant>,
    retry_wait: Duration,
    candidate: Option<Candidate>,
    /// Apart, so that a stranger cannot use up what the holder may send.
    candidate_meter: InputMeter,
    holder_meter: InputMeter,
}

impl Connector {
    /// `socket` is from the port process.
    pub fn new(port: &TcpPort, spec: Spec, socket: OwnedFd, source: Source) -> io::Result<Self> {
        Ok(Self {
            port: port.clone(),
            spec,
            has_news: false,
            holder: None,
            means: match port.listens {
                true => Means::Listener(Rc::new(socket.into())),
                false => Means::Dialer(Dialer::new(socket)?.into()),
            },
            source,
            registration: None,
            resume_at: Some(Instant::ORIGIN),
            retry_wait: FIRST_RETRY,
            candidate: None,
            candidate_meter: InputMeter::default(),
            holder_meter: InputMeter::default(),
        })
    }

    /// When to advance, even with no news.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.resume_at.into_iter().chain(self.candidate.as_ref().and_then(|it| it.wake_at)).min()
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.has_news || self.next_deadline().is_some_and(|at| at <= now)
    }

    pub fn on_closed(&mut self, now: Instant) {
        if self.holder.take().is_some_and(|holder| now.since(holder.since) >= STEADY_TIME) {
            self.retry_wait = FIRST_RETRY;
        }
        self.candidate.iter_mut().for_each(|candidate| candidate.wake_at = Some(now));
        self.back_off(now);
    }

    fn back_off(&mut self, now: Instant) {
        if !self.port.listens {
            self.resume_at = Some(now + self.retry_wait);
            self.retry_wait = (self.retry_wait * 2).min(LAST_RETRY);
        }
    }

    /// What a waiting client has sent is of unknown age. It will connect again.
    pub fn turn_away_waiting_clients(&mut self) {
        let Means::Listener(listener) = &self.means else { return };
        if !self.spec.input_shows_age {
            self.candidate = None;
            waiting_clients(listener).for_each(drop);
        }
    }

    pub fn advance(
        &mut self,
        traffic: Traffic,
        poller: &Poller,
        now: Instant,
    ) -> Result<Vec<Outcome>, DaemonError> {
        self.has_news = false;
        if self.resume_at.take_if(|&mut at| at <= now).is_some() {
            self.registration = Some(match &self.means {
                Means::Listener(listener) => poller.register(listener.clone(), self.source)?,
                Means::Dialer(dialer) => {
                    dialer.ask()?;
                    poller.register(dialer.clone(), self.source)?
                }
            });
        }
        let mut outcomes = Vec::new();
        for arrival in self.take_arrivals(now)? {
            match arrival {
                Ok(arrival) => outcomes.extend(self.consider(arrival, poller, now)),
                Err(problem) => outcomes.push(Outcome::Failed(problem)),
            }
        }
        outcomes.extend(self.examine_candidate(traffic, now));
        if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Failed(_))) {
            self.back_off(now);
        }
        Ok(outcomes)
    }

    fn take_arrivals(&mut self, now: Instant) -> Result<Vec<Arrival>, DaemonError> {
        let arrivals = match &self.means {
            _ if self.registration.is_none() => Vec::new(),
            Means::Dialer(dialer) => Vec::from_iter(dialer.take_answer()?),
            Means::Listener(listener) => waiting_clients(listener).map(Ok).collect(),
        };
        if !arrivals.is_empty() {
            self.registration = None;
            self.resume_at = self.port.listens.then(|| now + ACCEPT_INTERVAL);
        }
        Ok(arrivals)
    }

    /// It takes the place of a candidate that has yet to speak.
    fn consider(
        &mut self,
        (stream, peer): (TcpStream, SocketAddr),
        poller: &Poller,
        now: Instant,
    ) -> Option<Outcome> {
        let has_spoken = |it: &Connection| it.is_agreed() && it.has_spoken().unwrap_or(false);
        if self.candidate.as_ref().is_some_and(|it| has_spoken(&it.connection)) {
            return Some(Outcome::Refused(peer));
        }
        let has_backlog = !self.port.listens && !self.spec.input_shows_age;
        let meter = self.candidate_meter.clone();
        let candidate =
            Connection::new((stream, peer), &self.port, &self.spec, meter).and_then(|connection| {
                Ok(Candidate {
                    registration: Some(poller.register(connection.stream(), self.source)?),
                    connection,
                    since: now,
                    ready_at: now + BACKLOG_TIME * u32::from(has_backlog),
                    wake_at: None,
                })
            });
        match candidate {
            Ok(new) => self.candidate.replace(new).map(|old| Outcome::Refused(old.connection.peer)),
            Err(error) => Some(self.failure(&error)),
        }
    }

    fn examine_candidate(&mut self, traffic: Traffic, now: Instant) -> Option<Outcome> {
        let mut candidate = self.candidate.take()?;
        match candidate.examine(self.holder, traffic, now) {
            Err(error) => Some(self.failure(&error)),
            Ok(Verdict::Refuse) => Some(Outcome::Refused(candidate.connection.peer)),
            Ok(Verdict::Wait(wake_at)) => {
                self.candidate = Some(Candidate { wake_at, ..candidate });
                None
            }
            Ok(Verdict::Admit) => {
                candidate.connection.meter = self.holder_meter.clone();
                Some(Outcome::Connected(candidate.connection))
            }
        }
    }

    fn failure(&self, error: &io::Error) -> Outcome {
        let fix = "check the far end's mode and settings, and that no other client has it";
        Outcome::Failed(Problem::new(format!("cannot use {}: {error}", self.port), fix))
    }
}

type Arrival = Result<(TcpStream, SocketAddr), Problem>;

fn waiting_clients(listener: &TcpListener) -> impl Iterator<Item = (TcpStream, SocketAddr)> {
    std::iter::from_fn(|| listener.accept().ok()).take(MAX_ACCEPTED_AT_ONCE)
}

impl Candidate {
    fn examine(
        &mut self,
        holder: Option<Client>,
        traffic: Traffic,
        now: Instant,
    ) -> io::Result<Verdict> {
        let has_backlog = self.ready_at > self.since;
        let has_more =
            (has_backlog || !self.connection.is_agreed()) && self.connection.skip_input()?;
        if !self.connection.is_agreed() {
            let gives_up_at = self.since + RFC2217_TIMEOUT;
            let error = || io::Error::other("the far end does not answer in RFC 2217");
            return (now < gives_up_at)
                .then_some(Verdict::Wait(Some(gives_up_at)))
                .ok_or_else(error);
        }
        if has_more || now < self.ready_at {
            return Ok(Verdict::Wait(Some(self.ready_at)));
        }
        let Some(holder) = holder else { return Ok(Verdict::Admit) };
        let has_spoken = self.connection.has_spoken()?;
        // Its input stays unread, and would end every sleep.
        self.registration.take_if(|_| has_spoken);
        Ok(admission::judge(Client { since: self.since, has_spoken }, holder, traffic, now))
    }
}
