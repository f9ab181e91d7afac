//! The Rust implementation against `docs/vectors.json`, whose format is in `docs/protocol.md`.

use std::collections::BTreeMap;

use serde::Deserialize;
use sspp_sim::script::{Effect, Hex, Learned, ModuleSpec, Observed, Player, RandomValues, Request};

const VECTORS: &str = include_str!("../../../docs/vectors.json");
const NS_PER_MS: u64 = 1_000_000;

#[derive(Deserialize)]
struct Vectors {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    modules: Vec<ModuleSpec>,
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    what: String,
    from: Option<u16>,
    sent_ms: Option<u64>,
    #[serde(flatten)]
    request: Request,
    line: Hex,
    arrives_ms: Option<u64>,
    outcome: Outcome,
    #[serde(default)]
    session: Vec<Effect>,
    #[serde(default)]
    learns: Vec<Learned>,
    answer: Option<String>,
    #[serde(default)]
    answer_random: RandomValues,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Outcome {
    Delivered,
    Discarded,
    Handled,
    Refused,
    NotReceived,
}

fn check_sending(sender: &mut Player, message: &Message, name: &str) {
    let request = &message.request;
    assert_eq!(sender.payload(request).unwrap(), request.payload, "{name}");
    let observed = sender.send(request, message.sent_ms.unwrap() * NS_PER_MS).unwrap();
    assert_eq!(observed.sent, std::slice::from_ref(&message.line), "{name}");
}

fn check_receiving(receiver: &mut Player, message: &Message, name: &str) {
    let at_ns = message.arrives_ms.unwrap() * NS_PER_MS;
    let Observed { accepted, effects, learns, .. } =
        receiver.receive(&message.line.0, &message.answer_random, at_ns).unwrap();
    let Request { payload, number, frame, .. } = &message.request;
    let expected = match message.outcome {
        Outcome::Delivered => vec![(payload, number, frame)],
        Outcome::Discarded => vec![(payload, number, &None)],
        _ => vec![],
    };
    let seen: Vec<_> = accepted.iter().map(|a| (&a.payload, &a.number, &a.frame)).collect();
    assert_eq!(seen, expected, "{name}");
    assert_eq!(effects, message.session, "{name}");
    assert_eq!(learns, message.learns, "{name}");
    if message.answer.is_none() {
        assert_eq!(receiver.send(&Request::default(), at_ns).unwrap().sent, [], "{name}");
    }
}

#[test]
fn every_vector_is_sent_and_received_as_the_file_says() {
    let Vectors { cases } = serde_json::from_str(VECTORS).unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let mut players: BTreeMap<u16, Player> =
            case.modules.iter().map(|spec| (spec.address, Player::new(spec).unwrap())).collect();
        for (index, mut message) in case.messages.into_iter().enumerate() {
            let to = message.request.to;
            let name = format!("{}, message {index}: {}", case.name, message.what);
            if let Some(from) = message.from {
                let site = case.modules.iter().find(|spec| spec.address == to);
                let side = site.and_then(|it| it.standby.as_ref()).filter(|it| it.master == from);
                message.request.to = side.map_or(to, |side| side.address);
                check_sending(players.get_mut(&from).unwrap(), &message, &name);
            }
            if message.outcome != Outcome::NotReceived {
                check_receiving(players.get_mut(&to).unwrap(), &message, &name);
            }
        }
    }
}
