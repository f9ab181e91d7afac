//! What someone with recordings and no key can send to a unit that has a session.
//!
//! No changed message may be accepted. The device must get no frame but the genuine one, the
//! session must last, and the next poll must pass.

use std::time::Duration;

use sspp::Event::{SessionClosed, SessionExpired, SessionLost};
use sspp::{COMPACT_TAG_LENS, Suite};
use sspp_appliance::engine::{Event, Role};

use sspp_appliance::scada::{Prefix, ProtocolId};
use sspp_sim::frames::with_checksums;
use sspp_sim::wiretap::{self, MARKED_TAG_LEN};
use sspp_sim::{Link, octets};

use crate::frames::{self, DEVICE};
use crate::input::{Input, chunk, holds};
use crate::scenario::{self, CLEAR_DEVICE, LineKind, SETTLING_TIME, Scenario};

/// With the longest pauses, well short of a session's life.
const MAX_STEPS: usize = 24;
const WITHHELD_SERIAL: u8 = 2;

#[derive(Clone, Copy)]
enum Step {
    Raw,
    Recording,
    Marked,
    Compact,
    Plaintext,
    /// What the last step sent.
    Again,
}

const STEPS: [Step; 6] =
    [Step::Raw, Step::Recording, Step::Marked, Step::Compact, Step::Plaintext, Step::Again];

/// Both ends' messages so far. The first is one that the victim is waiting for, and has not had.
fn record(scenario: Scenario, link: &mut Link) -> Vec<Vec<u8>> {
    let peer = scenario.victim.other();
    Role::ALL.iter().for_each(|&end| link.power_on(end));
    link.run_for(SETTLING_TIME);
    assert!(scenario.poll_passes(link, 1));
    if scenario.victim == Role::Master {
        assert!(scenario.crosses(link, Role::Master, WITHHELD_SERIAL));
    }
    let earlier = [link.take_messages(peer), link.take_messages(scenario.victim)].concat();
    link.set_tap(peer, |_| None);
    link.send(peer, &scenario.awaited_frame(WITHHELD_SERIAL));
    link.run_for(Duration::from_millis(100));
    link.clear_tap(peer);
    Role::ALL.iter().for_each(|&end| drop(link.take_events(end)));
    [link.take_messages(peer), earlier].concat()
}

/// Whether the device could have acted on the genuine frame. It must have had no other.
fn judge_cut_through(scenario: Scenario, link: &mut Link, genuine: &[u8]) -> bool {
    let heard = octets(&link.take_heard(scenario.victim));
    let grammar = scenario.protocol.grammar(scenario.victim.other().direction());
    for rest in (0..heard.len()).map(|at| &heard[at..]) {
        let Prefix::Complete { len } = grammar.examine(rest) else { continue };
        let frame = &rest[..len];
        let is_for_device =
            scenario.protocol == ProtocolId::Dnp3 || [0, DEVICE].contains(&frame[0]);
        assert!(!is_for_device || frame == genuine || is_clear(scenario, frame), "{frame:02x?}");
    }
    holds(&heard, genuine)
}

fn is_clear(scenario: Scenario, frame: &[u8]) -> bool {
    (scenario.line, scenario.victim) == (LineKind::Mixed, Role::Master)
        && scenario.protocol.source(frame) == Some(CLEAR_DEVICE.into())
}

/// Whether the genuine frame came out.
fn judge_output(scenario: Scenario, link: &mut Link) -> bool {
    let genuine = scenario.awaited_frame(WITHHELD_SERIAL);
    if scenario.holds_back() || scenario.protocol == ProtocolId::ModbusAscii {
        let mut heard = scenario.take_frames(link);
        heard.retain(|frame| !is_clear(scenario, frame));
        assert!(heard.is_empty() || heard == [genuine], "the device heard {heard:02x?}");
        !heard.is_empty()
    } else if scenario.suite == Suite::Pe {
        // It is only as strong as the device's CRC, which a fuzzer has the tries to beat.
        let heard = octets(&link.take_heard(scenario.victim));
        holds(&heard, &genuine)
    } else {
        judge_cut_through(scenario, link, &genuine)
    }
}

/// A compact message has several forms, which all have the same tag before the end marker.
fn fixed_part(scenario: Scenario, message: &[u8]) -> &[u8] {
    let end = message.len() - 2;
    if scenario.suite.is_compact() {
        &message[end - COMPACT_TAG_LENS.start()..end]
    } else {
        message
    }
}

pub fn check(input: &[u8]) -> bool {
    let mut input = Input(input);
    let scenario = Scenario::read(&mut input);
    let mut link = Link::unpowered(scenario.spec());
    let (recordings, mut sent) = (record(scenario, &mut link), Vec::new());
    let mut octets = Vec::new();
    for _ in 0..MAX_STEPS {
        if input.is_empty() {
            break;
        }
        octets = match input.pick(&STEPS) {
            Step::Raw => input.chunk().to_vec(),
            Step::Recording => {
                let mut message = recordings[usize::from(input.octet()) % recordings.len()].clone();
                input.edit(&mut message);
                message
            }
            Step::Marked => wiretap::marked(input.chunk(), &[0; MARKED_TAG_LEN]),
            Step::Compact => wiretap::compact(input.chunk()),
            Step::Plaintext => with_checksums(scenario.protocol, input.chunk()),
            Step::Again => octets,
        };
        scenario.give_victim(&mut link, &octets, input.flag());
        link.run_for(scenario::pause(&mut input));
        sent.extend(&octets);
    }
    link.run_for(SETTLING_TIME);

    let is_delivered = judge_output(scenario, &mut link);
    if is_delivered && scenario.holds_back() {
        assert!(
            holds(&sent, fixed_part(scenario, &recordings[0])),
            "a changed message was accepted"
        );
    }
    assert_eq!(link.take_heard(scenario.victim.other()), [], "the far device heard something");
    for event in Role::ALL.iter().flat_map(|&end| link.take_events(end)) {
        let is_loss =
            matches!(event, Event::Protocol(SessionLost(_) | SessionClosed(_) | SessionExpired(_)));
        assert!(!is_loss, "{event:?}");
    }
    assert!(scenario.poll_passes(&mut link, 3), "the next poll is lost");
    is_delivered
}

/// A step that sends a recording, paced, with these bits of one octet flipped.
fn replay(index: u8, at: u8, bits: u8) -> Vec<u8> {
    [&[Step::Recording as u8, index, 0, at], &chunk(&[bits])[..], &[1, 2]].concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(scenario, choices): (Scenario, [u8; 4])| {
        let again = vec![Step::Again as u8, 1, 2];
        let clear = frames::response_core(scenario.protocol, CLEAR_DEVICE, 1);
        let plaintext = [&[Step::Plaintext as u8], &chunk(&clear)[..], &[0, 3]].concat();
        [choices.to_vec(), replay(0, 16, 0), again, replay(1, 16, 0), plaintext].concat()
    };
    Scenario::all().map(seed).collect()
}

/// Random mutations too seldom change a tag or a proof, and nothing else.
#[test]
fn a_message_with_a_flipped_bit_is_refused() {
    let is_tried =
        |scenario: &Scenario| scenario.holds_back() && scenario.protocol == ProtocolId::ModbusRtu;
    for (_, choices) in Scenario::all().filter(|(scenario, _)| is_tried(scenario)) {
        let offsets = (0..128).step_by(4);
        let delivered = offsets.map(|at| check(&[&choices[..], &replay(0, at, 1)].concat()));
        // The last offsets are beyond the message.
        let delivered: Vec<bool> = delivered.collect();
        assert!(!delivered[0] && delivered[delivered.len() - 1], "{choices:?}");
    }
}
