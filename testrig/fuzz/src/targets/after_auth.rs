//! What a peer that has the key can send: any body, under a good tag.
//!
//! The device must get only whole frames that were sent, once and in order. The stored key must
//! stay, and an honest peer must be able to take over.

use std::collections::BTreeSet;
use std::time::Duration;

use sspp::management::KeyChoice;
use sspp::{Control, CryptoError};
use sspp_appliance::engine::{Goal, Role};
use sspp_appliance::scada::{Direction, Octets, ProtocolId};
use sspp_sim::Link;
use sspp_sim::frames::with_checksums;

use crate::input::{Input, NO_EDIT, chunk};
use crate::rogue::Rogue;
use crate::scenario::{self, SETTLING_TIME, Scenario};

const MAX_STEPS: usize = 24;
const MAX_POLLS_TO_RECOVER: u8 = 8;
const MAX_BEG_BODY_LEN: usize = 90;
const CONTROL_TYPES: [u8; 7] = [0x21, 0x22, 0x24, 0x25, 0x26, 0x29, 0x2A];
const CONTROLS: [Control; 6] = [
    Control::Open,
    Control::Begin,
    Control::Accept,
    Control::Error,
    Control::Close,
    Control::OpenBeforeData,
];

#[derive(Clone, Copy)]
enum Step {
    /// Any payload.
    Payload,
    /// A payload that is a good frame.
    Frame,
    /// A management request to a field unit, or a response to a master unit.
    Management,
    /// A control message that fits the session's state, edited.
    Control,
    /// A control message from nothing.
    Body,
    /// The victim's operator makes a management request.
    Operator,
    /// The victim's device sends a frame.
    Device,
    /// Some fragments of an OPN, a request or whatever is in the outbox, with one octet changed.
    Fragments,
}

const STEPS: [Step; 8] = [
    Step::Payload,
    Step::Frame,
    Step::Management,
    Step::Control,
    Step::Body,
    Step::Operator,
    Step::Device,
    Step::Fragments,
];

struct Run {
    scenario: Scenario,
    link: Link,
    rogue: Rogue,
    /// That of the victim's last payload, which a Modbus reply must repeat.
    number: u8,
    payloads: Vec<Vec<u8>>,
}

impl Run {
    fn listen(&mut self, time: Duration) {
        self.number = self.rogue.listen(&mut self.link, time).unwrap_or(self.number);
    }

    fn shake_hands(&mut self) -> Result<(), CryptoError> {
        self.rogue.endpoint.connect(self.rogue.victim);
        for _ in 0..4 {
            self.listen(Duration::from_millis(200));
            let mut line = Vec::new();
            self.rogue.endpoint.send_control(self.link.now(), &mut line)?;
            self.scenario.give_victim(&mut self.link, &line, false);
        }
        Ok(())
    }

    fn data(&mut self, payload: Vec<u8>, input: &mut Input) -> Result<Vec<u8>, CryptoError> {
        let (Rogue { endpoint, victim, .. }, now) = (&mut self.rogue, self.link.now());
        let (number, mut line) = (self.number ^ input.octet(), Vec::new());
        let form = input.octet();
        let message = sspp::Outgoing {
            purpose: sspp::Purpose::Other,
            to: Some(*victim).filter(|_| form % 3 < 2),
            number,
            queue_time: Duration::from_millis(u64::from(form.saturating_sub(192)) * 100),
            is_held_back: form % 3 == 1,
        };
        endpoint.begin_data(message, now, &mut line)?;
        endpoint.push_data(&payload, &mut line)?;
        endpoint.finish_data(&mut line)?;
        self.payloads.push(payload);
        Ok(line)
    }

    /// What the rogue sends for the next step.
    fn step(&mut self, input: &mut Input) -> Result<Vec<u8>, CryptoError> {
        let Scenario { protocol, suite, victim: end, .. } = self.scenario;
        let (victim, now, mut line) = (self.rogue.victim, self.link.now(), Vec::new());
        let endpoint = &mut self.rogue.endpoint;
        match input.pick(&STEPS) {
            Step::Payload => return self.data(input.chunk().to_vec(), input),
            Step::Frame => {
                let frame = with_checksums(protocol, input.chunk());
                let payload = protocol
                    .grammar(Direction::Request)
                    .packed(suite.is_compact())
                    .pack(&frame)
                    .map(Octets::into_vec)
                    .unwrap_or(frame);
                return self.data(payload, input);
            }
            Step::Body => return Ok(self.rogue.seal(input.pick(&CONTROL_TYPES), input.chunk())),
            Step::Management if end == Role::Field => {
                endpoint.send_request(
                    victim,
                    (input.chunk(), KeyChoice::Current),
                    now,
                    &mut line,
                )?;
            }
            Step::Management => {
                endpoint.send_response(victim, input.chunk(), now, &mut line)?;
            }
            Step::Control => {
                let control = input.pick(&CONTROLS);
                if control == Control::Close {
                    endpoint.close(victim);
                }
                endpoint.send_control_to(victim, control, now, &mut line)?;
            }
            Step::Operator => {
                let goal = input.pick(&[
                    Goal::Ping,
                    Goal::Status,
                    Goal::Rotate,
                    Goal::Probe,
                    Goal::Inventory,
                ]);
                let rogue = self.link.settings(end).peers[0].address;
                self.link.operate(end, |engine, _| engine.request(rogue, goal).ok());
                return Ok(line);
            }
            Step::Fragments => {
                match input.octet() % 3 {
                    0 => endpoint.spread_open(victim, now)?,
                    1 if end == Role::Field => {
                        endpoint.spread_request(victim, (input.chunk(), KeyChoice::Current), now)?
                    }
                    _ => {}
                }
                for _ in 0..input.octet() % 16 {
                    endpoint.send_fragment(victim, now, &mut line)?;
                }
                line.get_mut(usize::from(input.octet()))
                    .into_iter()
                    .for_each(|octet| *octet ^= input.octet());
                endpoint.send_token(victim, &mut line);
                return Ok(line);
            }
            Step::Device => {
                self.link.send(end, &self.scenario.frame_from(end, input.octet()));
                return Ok(line);
            }
        }
        let mut edit = Input(input.0);
        // The edit is read even if there is no message, so that the next step keeps its place.
        input.edit(&mut Vec::new());
        Ok(self.rogue.reseal(&line, |body| edit.edit(body)))
    }

    /// Whether any frame came out.
    fn judge_output(&mut self) -> bool {
        let Scenario { protocol, suite, victim, .. } = self.scenario;
        if !self.scenario.holds_back() {
            return !self.link.take_heard(victim).is_empty();
        }
        let (heard, mut payloads) =
            (self.scenario.take_frames(&mut self.link), self.payloads.iter());
        if protocol == ProtocolId::Transparent {
            let parts = self.payloads.iter().filter_map(|payload| payload.get(1..));
            assert!(is_made_of(&heard.concat(), parts), "{heard:02x?} is not of whole messages");
            return !heard.is_empty();
        }
        for frame in &heard {
            let packed = protocol
                .grammar(Direction::Request)
                .packed(suite.is_compact())
                .pack(frame)
                .map(Octets::into_vec);
            let is_its_payload = |payload| Some(payload) == packed.as_ref() || payload == frame;
            assert!(payloads.any(is_its_payload), "{frame:02x?} is made up, repeated or overtaken");
        }
        !heard.is_empty()
    }
}

/// Whether the stream is some of these parts, in their order.
fn is_made_of<'a>(stream: &[u8], parts: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut ends = BTreeSet::from([0]);
    for part in parts {
        let fitting = ends.iter().filter(|&&end| stream[end..].starts_with(part));
        ends.extend(Vec::from_iter(fitting.map(|end| end + part.len())));
    }
    ends.contains(&stream.len())
}

pub fn check(input: &[u8]) -> bool {
    let mut input = Input(input);
    let scenario = Scenario::read(&mut input);
    let (link, rogue) = (Link::unpowered(scenario.spec()), Rogue::new(scenario));
    let mut run = Run { scenario, link, rogue, number: 0, payloads: Vec::new() };
    run.link.power_on(scenario.victim);
    if input.flag() {
        run.shake_hands().expect("OpenSSL works");
    }
    for _ in 0..MAX_STEPS {
        if input.is_empty() {
            break;
        }
        let line = run.step(&mut input).expect("OpenSSL works");
        scenario.give_victim(&mut run.link, &line, input.flag());
        run.listen(scenario::pause(&mut input));
    }
    run.listen(SETTLING_TIME);
    let is_delivered = run.judge_output();

    let Run { mut link, rogue, .. } = run;
    // The rogue never shows that it has a next key.
    assert!(link.disk(scenario.victim).records.values().all(|record| *record.key == rogue.key));
    link.power_on(scenario.victim.other());
    let recovers = (0..MAX_POLLS_TO_RECOVER).any(|serial| scenario.poll_passes(&mut link, serial));
    assert!(recovers, "an honest peer cannot take the rogue's place");
    is_delivered
}

pub fn seeds() -> Vec<Vec<u8>> {
    // Each is paced, and followed by 50 ms.
    let step =
        |step: Step, fields: &[&[u8]]| [&[step as u8], &fields.concat()[..], &[1, 3]].concat();
    let text = |text: &[u8]| step(Step::Management, &[&chunk(text), &NO_EDIT]);
    let control =
        |index: u8, extension: &[u8]| step(Step::Control, &[&[index, 0, 0xFF], &chunk(extension)]);
    let seed = |(number, (scenario, choices)): (usize, (Scenario, [u8; 4]))| {
        let core = scenario.awaited_core(1);
        if scenario.awaits_broadcast() {
            // The group comes in this BEG alone, and each octet of the mask edits one of its body.
            let begin = step(Step::Control, &[&[1, 0, 0], &chunk(&[0; MAX_BEG_BODY_LEN])]);
            let broadcast = step(Step::Frame, &[&chunk(&core), &[0, 2]]);
            return [&choices[..], &[0], &control(0, &[]), &begin, &broadcast].concat();
        }
        let mut steps = vec![[&choices[..], &[1]].concat()];
        steps.extend((scenario.victim == Role::Master).then(|| step(Step::Device, &[&[1]])));
        steps.push(step(Step::Frame, &[&chunk(&core), &[0, 0]]));
        let long_text = |code: u8| text(&[&[code], &[9; 40][..]].concat());
        steps.extend(match number % 5 {
            0 => vec![step(Step::Operator, &[&[1]]), long_text(2)],
            1 => vec![step(Step::Operator, &[&[2]]), long_text(3), text(&[4])],
            2 => vec![control(0, &[]), control(1, &[&[2, 23], &[1; 23][..]].concat())],
            3 => vec![control(4, &[]), step(Step::Device, &[&[2]]), control(2, &[1, 1, 7])],
            _ => vec![
                step(Step::Payload, &[&chunk(&core), &[0, 2]]),
                step(Step::Body, &[&[3], &chunk(&[1; 12])]),
            ],
        });
        steps.concat()
    };
    Scenario::all().enumerate().map(seed).collect()
}
