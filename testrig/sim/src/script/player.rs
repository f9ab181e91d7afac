//! An endpoint and its frame packing, as a plain holdback module that sends only when told to.

use std::error::Error;
use std::time::Duration;

use sspp::{
    Address, Alarm, Control, Endpoint, Event, GroupRole, Instant, Outgoing, PresharedKey, Received,
    Settings, SiteAlarm, Spread, Urgency,
};
use sspp_appliance::config::value;
use sspp_appliance::scada::{Direction, Grammar, Octets, ProtocolId};

use super::format::{
    Accepted, Effect, Hex, Learned, ModuleSpec, Observed, Purpose, RandomValues, Request, Sending,
};
use super::named_random::NamedRandom;

type Fallible<T> = Result<T, Box<dyn Error>>;

pub struct Player {
    endpoint: Endpoint,
    random: NamedRandom,
    peers: Vec<Address>,
    grammar: Grammar,
}

fn address(value: u16) -> Fallible<Address> {
    Address::new(value).ok_or_else(|| format!("{value} is no module's address").into())
}

fn alarm(name: &str) -> Fallible<Alarm> {
    let named = Alarm::ALL.into_iter().find(|alarm| alarm.name() == name);
    named.ok_or_else(|| format!("{name:?} is no kind of alarm").into())
}

fn settings(spec: &ModuleSpec, protocol: ProtocolId) -> Fallible<Settings> {
    let (suite, char_time) = (value::suite(&spec.suite)?, Duration::from_nanos(spec.char_ns));
    let mut settings =
        Settings::new(address(spec.address)?, suite, protocol.properties().wire_number, char_time);
    settings.session_lifetime = Duration::from_secs(spec.lifetime_s);
    settings.max_delay = Duration::from_millis(spec.max_delay_ms);
    settings.numbers_payloads = spec.numbered;
    settings.queue_times = spec.queue_times;
    settings.fragments = spec.fragments;
    (settings.alarms, settings.boot_number) = (spec.alarms, spec.boot_number);
    settings.compact_tag_len = spec.tag_octets;
    settings.group_role =
        Some(if spec.group.is_some() { GroupRole::Sender } else { GroupRole::Member });
    settings.place = spec.line;
    Ok(settings)
}

impl Player {
    pub fn new(spec: &ModuleSpec) -> Fallible<Self> {
        let protocol = value::protocol(&spec.protocol)?;
        let (settings, random) = (settings(spec, protocol)?, NamedRandom::default());
        let grammar = protocol.grammar(Direction::Request).packed(settings.suite.is_compact());
        let mut endpoint = Endpoint::new(settings, Box::new(random.clone()));
        let mut peers = Vec::new();
        for (&peer, key) in &spec.peers {
            let standby = spec.standby.as_ref().filter(|standby| standby.master == peer);
            let own = address(standby.map_or(spec.address, |standby| standby.address))?;
            let key = Box::new(PresharedKey::new(key.0[..].try_into()?)?);
            endpoint.add_peer_as(own, address(peer)?, key);
            peers.push(address(peer)?);
        }
        if let Some(group) = &spec.group {
            // The group is made on first use, where its draws would mix with a handshake's.
            let (session_id, share) = (Some(group.id), Some(group.secret.clone()));
            random.set(RandomValues { session_id, share, ..RandomValues::default() });
            endpoint.begin_data(Outgoing::BROADCAST, Instant::ORIGIN, &mut Vec::new())?;
            endpoint.abandon_data(&mut Vec::new());
        }
        Ok(Self { endpoint, random, peers, grammar })
    }

    /// The payload that carries this request's frame.
    pub fn payload(&self, request: &Request) -> Fallible<Hex> {
        let Some(Hex(frame)) = &request.frame else { return Ok(request.payload.clone()) };
        Ok(Hex(self.grammar.pack(frame).ok_or("a frame cannot be packed")?.into_vec()))
    }

    pub fn send(&mut self, request: &Request, at_ns: u64) -> Fallible<Observed> {
        let now = self.advance_to(at_ns);
        self.random.set(request.random.clone());
        for (name, &count) in &request.raise {
            self.endpoint.raise_alarm(alarm(name)?, count);
        }
        let mut sent = match request.send {
            Sending::AlarmReport => {
                let (master, mut line) = (address(request.to)?, Vec::new());
                self.endpoint.report_alarm(master, alarm(&request.alarm)?, now, &mut line)?;
                vec![Hex(line)]
            }
            Sending::Answer => self.answers(now)?,
            Sending::Open => vec![self.control(address(request.to)?, Control::Open, now)?],
            Sending::OpenInFragments | Sending::Fragment | Sending::Token => {
                vec![self.fragment(request, now)?]
            }
            Sending::Close => {
                self.endpoint.close(address(request.to)?);
                vec![self.control(address(request.to)?, Control::Close, now)?]
            }
            _ => vec![self.data(request, now)?],
        };
        sent.retain(|line| !line.0.is_empty());
        sent.sort();
        Ok(Observed { sent, ..Observed::default() })
    }

    /// All the octets arrive at once.
    pub fn receive(
        &mut self,
        line: &[u8],
        answer_random: &RandomValues,
        at_ns: u64,
    ) -> Fallible<Observed> {
        let now = self.advance_to(at_ns);
        self.random.set(answer_random.clone());
        let mut observed = Observed::default();
        for &octet in line {
            self.endpoint.receive(octet, now)?;
            while let Some(event) = self.endpoint.poll_event() {
                if let Event::Payload(received) = event {
                    observed.accepted.extend(self.accepted(received, now));
                }
                if let Event::Alarm(SiteAlarm { alarm, count, is_earlier: earlier, .. }) = event {
                    observed.learns.push(Learned { alarm: alarm.name().into(), count, earlier });
                }
                observed.effects.extend(match event {
                    Event::SessionOpened(_) => Some(Effect::Opened),
                    Event::SessionClosed(_) => Some(Effect::Closed),
                    Event::SessionLost(_) => Some(Effect::Lost),
                    _ => None,
                });
            }
        }
        Ok(observed)
    }

    fn advance_to(&mut self, at_ns: u64) -> Instant {
        let now = Instant::ORIGIN + Duration::from_nanos(at_ns);
        self.endpoint.handle_timeout(now);
        now
    }

    fn accepted(&self, received: Received, now: Instant) -> Option<Accepted> {
        let Received::Verified { peer, deadline, number, is_broadcast, .. } = received else {
            return None;
        };
        let payload = self.endpoint.payload();
        let frame = self.grammar.unpack(payload).map(Octets::into_vec).filter(|_| now <= deadline);
        Some(Accepted {
            peer: peer.get(),
            payload: Hex(payload.to_vec()),
            number,
            broadcast: is_broadcast,
            frame: frame.filter(|f| !is_broadcast || self.grammar.is_broadcast(f)).map(Hex),
            release_by_ns: deadline.since(Instant::ORIGIN).as_nanos(),
        })
    }

    /// A BEG that is going in fragments is left to them.
    fn answers(&mut self, now: Instant) -> Fallible<Vec<Hex>> {
        let mut lines = Vec::new();
        for peer in self.peers.clone() {
            for control in [Control::Begin, Control::Accept, Control::Error] {
                let is_spread = self.endpoint.spreading(peer, now) == Some(Spread::Begin);
                if control != Control::Begin
                    || !is_spread
                    || self.endpoint.urgency(peer, control, now) == Some(Urgency::Needed)
                {
                    lines.push(self.control(peer, control, now)?);
                }
            }
        }
        Ok(lines)
    }

    fn control(&mut self, peer: Address, control: Control, now: Instant) -> Fallible<Hex> {
        let mut line = Vec::new();
        self.endpoint.send_control_to(peer, control, now, &mut line)?;
        Ok(Hex(line))
    }

    fn fragment(&mut self, request: &Request, now: Instant) -> Fallible<Hex> {
        let (peer, mut line) = (address(request.to)?, Vec::new());
        if request.send == Sending::OpenInFragments {
            self.endpoint.spread_open(peer, now)?;
        }
        match request.send {
            Sending::Token => self.endpoint.send_token(peer, &mut line),
            _ => drop(self.endpoint.send_fragment(peer, now, &mut line)?),
        }
        Ok(Hex(line))
    }

    fn data(&mut self, request: &Request, now: Instant) -> Fallible<Hex> {
        let (Hex(payload), number) = (self.payload(request)?, request.number.unwrap_or(0));
        let (endpoint, mut line) = (&mut self.endpoint, Vec::new());
        let purpose = request.purpose.map_or(sspp::Purpose::Other, |purpose| match purpose {
            Purpose::Poll => sspp::Purpose::Poll { counters: &[] },
            Purpose::Reply => sspp::Purpose::Reply { is_last: false },
            Purpose::LastReply => sspp::Purpose::Reply { is_last: true },
        });
        let message = Outgoing {
            purpose,
            to: (request.send != Sending::Broadcast).then(|| address(request.to)).transpose()?,
            number,
            queue_time: Duration::from_millis(request.queue_ms.unwrap_or(0)),
            is_held_back: request.send == Sending::LongData,
        };
        endpoint.begin_data(message, now, &mut line)?;
        if request.send == Sending::AbandonedData {
            endpoint.push_data(&payload, &mut line)?;
            endpoint.abandon_data(&mut line);
        } else {
            endpoint.finish_data_with(&payload, purpose, &mut line)?;
        }
        Ok(Hex(line))
    }
}
