//! A group's sender and one member.

use sspp::{BroadcastProof, GroupRole, MAX_PAYLOAD_LEN, PresharedKey};

use crate::common::*;

fn joined(proof: BroadcastProof) -> (Endpoint, Endpoint) {
    let module = |own, peer, role, first_random_octet| {
        endpoint_with(own, peer, Suite::Compact, first_random_octet, |settings| {
            (settings.group_role, settings.broadcast_proof) = (Some(role), proof);
        })
    };
    let mut sender = module(1, 2, GroupRole::Sender, 0x10);
    let mut member = module(2, 1, GroupRole::Member, 0x80);
    sender.connect(address(2));
    shake_hands(&mut sender, &mut member, 0);
    (sender, member)
}

fn shake_hands(sender: &mut Endpoint, member: &mut Endpoint, ms: u64) {
    control(sender, member, ms, ms + 200);
    control(member, sender, ms + 200, ms + 400);
    control(sender, member, ms + 400, ms + 600);
}

/// Whether it is accepted, and its length on the line.
fn broadcast(sender: &mut Endpoint, member: &mut Endpoint, len: usize, ms: u64) -> (bool, usize) {
    let mut line = Vec::new();
    assert!(sender.begin_data(sspp::Outgoing::BROADCAST, at(ms), &mut line).unwrap());
    sender.push_data(&vec![7; len], &mut line).unwrap();
    sender.finish_data(&mut line).unwrap();
    let received = deliver(&line, member, at(ms + line.len() as u64));
    (matches!(received, Some(Received::Verified { .. })), line.len())
}

#[test]
fn a_broadcast_that_its_proof_would_make_too_long_is_abandoned() {
    for (proof, proof_len) in [
        (BroadcastProof::GroupKey, 0),
        (BroadcastProof::PerSite, 9),
        (BroadcastProof::Signature, 64),
    ] {
        let (mut sender, mut member) = joined(proof);
        let longest = MAX_PAYLOAD_LEN - proof_len;
        assert!(broadcast(&mut sender, &mut member, longest, 1000).0);
        let (is_accepted, line_len) = broadcast(&mut sender, &mut member, longest + 1, 9000);
        assert!(!is_accepted && line_len < 32);
    }
}

#[test]
fn replacing_a_peer_renews_the_group_and_adding_one_does_not() {
    let (mut sender, mut member) = joined(BroadcastProof::PerSite);
    let key = || Box::new(PresharedKey::new(&[3; 32]).unwrap());
    sender.add_peer(address(3), key());
    assert!(broadcast(&mut sender, &mut member, 8, 1000).0);
    sender.add_peer(address(3), key());
    assert!(!broadcast(&mut sender, &mut member, 8, 2000).0);
    shake_hands(&mut sender, &mut member, 20_000);
    assert!(broadcast(&mut sender, &mut member, 8, 21_000).0);
}
