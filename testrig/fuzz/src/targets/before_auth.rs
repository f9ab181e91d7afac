//! What someone with recordings and no key can send to a unit that has a session.
//!
//! No changed message may be accepted. The device must get no frame but the genuine one, the
//! session must last, and the next poll must pass.

use std::time::Duration;

use sspp::Event::{SessionClosed, SessionExpired, SessionLost};
use sspp::{COMPACT_TAG_LENS, Suite};
use sspp_appliance::engine::{Event, Role};

use sspp_appliance::scada::{Prefix, ProtocolId};
use sspp_sim::Link;
use sspp_sim::wiretap::{self, MARKED_TAG_LEN};

use crate::frames::{self, DEVICE};
use crate::input::{Input, chunk, holds};
use crate::scene::{self, CLEAR_DEVICE, SETTLING_TIME, Scene, Shape};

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

fn take_messages(link: &mut Link, from: Role) -> Vec<Vec<u8>> {
    let line: Vec<u8> = link.take_carried(from).iter().map(|&(_, octet)| octet).collect();
    let is_start = |&at: &usize| matches!(line[at..], [0xFA, 0xA1 | 0xD0..=0xD8, ..]);
    let bounds: Vec<usize> = (0..line.len()).filter(is_start).chain([line.len()]).collect();
    bounds.windows(2).map(|pair| line[pair[0]..pair[1]].to_vec()).collect()
}

/// Both ends' messages so far. The first is one that the victim is waiting for, and has not had.
fn record(scene: Scene, link: &mut Link) -> Vec<Vec<u8>> {
    let peer = scene.victim.other();
    Role::ALL.iter().for_each(|&end| link.power_on(end));
    link.run_for(SETTLING_TIME);
    assert!(scene.poll_passes(link, 1));
    if scene.victim == Role::Master {
        assert!(scene.crosses(link, Role::Master, WITHHELD_SERIAL));
    }
    let earlier = [take_messages(link, peer), take_messages(link, scene.victim)].concat();
    link.set_tap(peer, |_| None);
    link.send(peer, &scene.awaited_frame(WITHHELD_SERIAL));
    link.run_for(Duration::from_millis(100));
    link.clear_tap(peer);
    Role::ALL.iter().for_each(|&end| drop(link.take_events(end)));
    [take_messages(link, peer), earlier].concat()
}

/// Whether the device could have acted on the genuine frame. It must have had no other.
fn judge_cut_through(scene: Scene, link: &mut Link, genuine: &[u8]) -> bool {
    let heard: Vec<u8> = link.take_heard(scene.victim).iter().map(|&(_, octet)| octet).collect();
    let grammar = scene.protocol.grammar(scene.victim.other().direction());
    for rest in (0..heard.len()).map(|at| &heard[at..]) {
        let Prefix::Complete { len } = grammar.examine(rest) else { continue };
        let frame = &rest[..len];
        let is_for_device = scene.protocol == ProtocolId::Dnp3 || [0, DEVICE].contains(&frame[0]);
        assert!(!is_for_device || frame == genuine || is_clear(scene, frame), "{frame:02x?}");
    }
    holds(&heard, genuine)
}

fn is_clear(scene: Scene, frame: &[u8]) -> bool {
    (scene.shape, scene.victim) == (Shape::Mixed, Role::Master)
        && scene.protocol.source(frame) == Some(CLEAR_DEVICE.into())
}

/// Whether the genuine frame came out.
fn judge_output(scene: Scene, link: &mut Link) -> bool {
    let genuine = scene.awaited_frame(WITHHELD_SERIAL);
    if scene.holds_back() || scene.protocol == ProtocolId::ModbusAscii {
        let mut heard = scene.take_frames(link);
        heard.retain(|frame| !is_clear(scene, frame));
        assert!(heard.is_empty() || heard == [genuine], "the device heard {heard:02x?}");
        !heard.is_empty()
    } else if scene.suite == Suite::Pe {
        // It is only as strong as the device's CRC, which a fuzzer has the tries to beat.
        let heard: Vec<u8> =
            link.take_heard(scene.victim).iter().map(|&(_, octet)| octet).collect();
        holds(&heard, &genuine)
    } else {
        judge_cut_through(scene, link, &genuine)
    }
}

/// A compact message has several forms, which all have the same tag before the end marker.
fn fixed_part(scene: Scene, message: &[u8]) -> &[u8] {
    let end = message.len() - 2;
    if scene.suite.is_compact() { &message[end - COMPACT_TAG_LENS.start()..end] } else { message }
}

pub fn check(input: &[u8]) -> bool {
    let mut input = Input(input);
    let scene = Scene::read(&mut input);
    let mut link = Link::unpowered(scene.spec());
    let (recordings, mut sent) = (record(scene, &mut link), Vec::new());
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
            Step::Plaintext => frames::wrap(scene.protocol, input.chunk()),
            Step::Again => octets,
        };
        scene.give_victim(&mut link, &octets, input.flag());
        link.run_for(scene::pause(&mut input));
        sent.extend(&octets);
    }
    link.run_for(SETTLING_TIME);

    let is_delivered = judge_output(scene, &mut link);
    if is_delivered && scene.holds_back() {
        assert!(holds(&sent, fixed_part(scene, &recordings[0])), "a changed message was accepted");
    }
    assert_eq!(link.take_heard(scene.victim.other()), [], "the far device heard something");
    for event in Role::ALL.iter().flat_map(|&end| link.take_events(end)) {
        let is_loss =
            matches!(event, Event::Protocol(SessionLost(_) | SessionClosed(_) | SessionExpired(_)));
        assert!(!is_loss, "{event:?}");
    }
    assert!(scene.poll_passes(&mut link, 3), "the next poll is lost");
    is_delivered
}

/// A step that sends a recording, paced, with these bits of one octet flipped.
fn replay(index: u8, at: u8, bits: u8) -> Vec<u8> {
    [&[Step::Recording as u8, index, 0, at], &chunk(&[bits])[..], &[1, 2]].concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(scene, choices): (Scene, [u8; 4])| {
        let again = vec![Step::Again as u8, 1, 2];
        let clear = frames::response_core(scene.protocol, CLEAR_DEVICE, 1);
        let plaintext = [&[Step::Plaintext as u8], &chunk(&clear)[..], &[0, 3]].concat();
        [choices.to_vec(), replay(0, 16, 0), again, replay(1, 16, 0), plaintext].concat()
    };
    Scene::all().map(seed).collect()
}

/// Random mutations too seldom change a tag or a proof, and nothing else.
#[test]
fn a_message_with_a_flipped_bit_is_refused() {
    let is_tried = |scene: &Scene| scene.holds_back() && scene.protocol == ProtocolId::ModbusRtu;
    for (_, choices) in Scene::all().filter(|(scene, _)| is_tried(scene)) {
        let offsets = (0..128).step_by(4);
        let delivered = offsets.map(|at| check(&[&choices[..], &replay(0, at, 1)].concat()));
        // The last offsets are beyond the message.
        let delivered: Vec<bool> = delivered.collect();
        assert!(!delivered[0] && delivered[delivered.len() - 1], "{choices:?}");
    }
}
