//! Any requests at the control socket, and from a line process that has been taken over.
//!
//! A refusal must repeat none of the client's bytes. No long-term key may come out, only the two
//! allowed derivations are answered, and the key file must stay whole.

use std::path::Path;

use clap::Parser;
use sspp::{Address, KEY_LEN};
use sspp_appliance::arguments::Arguments;
use sspp_appliance::config::{Origin, key_file};
use sspp_appliance::control::Request;
use sspp_appliance::engine::Role;
use sspp_appliance::fuzzing::answer_key_requests;
use sspp_appliance::keys::{KeyRecord, KeyTask, Proposal, Work};
use sspp_sim::wiretap;

use crate::input::{Input, chunk, holds};
use crate::scratch;

const KEY: [u8; KEY_LEN] = *b"\x91a key that no request holds\xF3\x07\xC8\x5E";
/// An id, a length and room for the context.
const DERIVATION_LEN: usize = 48;
const MAX_JOBS_BYTES: usize = 2000;

fn judge_control_request(line: &[u8]) -> bool {
    match Request::parse(line) {
        Ok(request) => {
            let again = serde_json::to_vec(&request).expect("it is plain data");
            assert_eq!(Request::parse(&again), Ok(request));
            true
        }
        Err(why) => {
            assert_eq!(Err(why), Request::parse(b""), "the answer depends on the client's bytes");
            false
        }
    }
}

fn config(role: Role) -> String {
    format!(
        "format = 1\nrole = '{}'\naddress = 1\nprotocol = 'dnp3'\n\
         plaintext = {{ port = 'a', baud = 9600 }}\nciphertext = {{ port = 'b', baud = 9600 }}\n\
         peer = [{{ address = 2, key_file = 'link.key' }}]\n",
        role.name()
    )
}

/// Only the first key that was lent is known here, so an answer under another is only counted.
fn judge_derivations(requests: &[u8], answers: &[u8]) {
    let mut answers = answers.chunks(KEY_LEN);
    let mut is_first_key_lent = true;
    for request in requests.chunks_exact(DERIVATION_LEN) {
        let is_first_key = request[..8] == 1u64.to_le_bytes();
        let Some(context) = request[9..].get(..request[8].into()) else { break };
        let has =
            |label: &[u8], len| context.strip_prefix(label).is_some_and(|rest| rest.len() == len);
        if context.is_empty() {
            is_first_key_lent &= !is_first_key;
        } else if !(has(b"SSPP1 static", 20) || has(b"SSPP1 ephemeral", 4))
            || (is_first_key && !is_first_key_lent)
        {
            break;
        } else if is_first_key {
            assert_eq!(answers.next(), Some(&wiretap::hmac_sha256(&KEY, context)[..]));
        } else if answers.next().is_none() {
            break;
        }
    }
    assert_eq!(answers.next(), None, "a request that should be refused is answered");
}

/// Whether anything was answered.
fn judge_key_process(role: Role, jobs: &[u8], derivations: &[u8]) -> bool {
    let folder = scratch::folder();
    let config_path = scratch::write(folder.path(), "ssppd.toml", config(role).as_bytes());
    let key_text = key_file::render(&KeyRecord::new(KEY.into(), 0));
    let key_path = scratch::write(folder.path(), "link.key", key_text.as_bytes());
    let arguments =
        Arguments::parse_from([Path::new("ssppd"), Path::new("--config"), &config_path]);
    let (outcomes, derived) =
        answer_key_requests(&arguments, jobs, derivations).expect("the config is good");

    let (_, stored) =
        key_file::read(&key_path, &Origin::file(&key_path)).expect("the key file is whole");
    let KeyRecord { key, next, rotations, .. } = stored;
    assert_eq!(*key == KEY, rotations == 0, "only a rotation changes the key");
    for key in [KEY, *key].into_iter().chain(next.map(|next| *next.key)) {
        let as_json = serde_json::to_vec(&key).expect("it is plain data");
        for form in [&key[..], hex::encode(key).as_bytes(), &as_json] {
            assert!(!holds(&outcomes, form) && !holds(&derived, form), "a key is given out");
        }
    }
    assert_eq!(folder.path().read_dir().expect("it is there").count(), 2, "a file is left or lost");
    judge_derivations(derivations, &derived);
    outcomes.iter().filter(|&&octet| octet == b'\n').count() > 1 || !derived.is_empty()
}

pub fn check(input: &[u8]) -> bool {
    let mut input = Input(input);
    let Some(role) = input.pick(&[Some(Role::Master), Some(Role::Field), None]) else {
        return judge_control_request(input.0);
    };
    let derivations = input.chunk();
    judge_key_process(role, &input.0[..input.0.len().min(MAX_JOBS_BYTES)], derivations)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let derivation = |id: u64, label: &[u8], len: usize| {
        let mut request = [&id.to_le_bytes()[..], &[(label.len() + len) as u8], label].concat();
        request.resize(DERIVATION_LEN, 1);
        request
    };
    let derivations = [
        derivation(1, b"SSPP1 static", 20),
        derivation(2, b"SSPP1 ephemeral", 4),
        derivation(2, b"", 0),
        derivation(1, b"SSPP1 rotation", 4),
    ];
    let job = |work| {
        let task = KeyTask { ticket: 1, peer: Address::new(2).expect("not reserved"), work };
        format!("{}\n", serde_json::json!({ "Key": task }))
    };
    let share = [9; 32];
    let rotations = [
        [Work::Propose, Work::Agree(share), Work::Promote { edition: 2 }].map(job).concat(),
        [Work::Offer(Proposal { share, date_s: 5 }), Work::Commit].map(job).concat(),
    ];
    let key_process = (0..).zip(rotations).map(|(role, jobs)| {
        let last_jobs = b"\"Reload\"\n\"RemoveControlSocket\"\n";
        [&[role], &chunk(&derivations.concat())[..], jobs.as_bytes(), last_jobs].concat()
    });
    let control = [
        Request::Status { probes: true },
        Request::FarStatus { unit: 2 },
        Request::Ping { unit: 2 },
        Request::Rotate { unit: 65_535 },
        Request::Reload,
        Request::Monitor { plaintext: false },
    ];
    let control =
        control.map(|request| format!("\x02{}\n", serde_json::json!(request)).into_bytes());
    key_process.chain(control).collect()
}
