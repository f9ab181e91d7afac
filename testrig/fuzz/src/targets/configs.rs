//! Any text as a config and as a key file, with a key pasted anywhere in it.
//!
//! An error must be one line with a remedy, and show no part of the key. A key file that is
//! accepted must survive rewriting, and a config must run.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use sspp::Suite;
use sspp_appliance::config::{Config, SetupError, key_file};
use sspp_appliance::engine::Settings;
use sspp_sim::frames::with_checksums;
use sspp_sim::{Link, LinkSpec};

use crate::frames;
use crate::input::holds;

/// Stands for the whole key in the input.
const KEY_MARK: &str = "@";
const KEY_DIGITS: &str = "7c1e94b3d05fa8626e39c7f1b48d20a5e3917bc64f08d2a9135eb7c0f6842d9b";
const MIN_LEAKED_DIGITS: usize = 10;

/// It is one line, and names a remedy.
pub fn judge_wording(error: &SetupError) {
    let message = error.to_string();
    assert!(message.contains(". Fix: ") && !message.contains(char::is_control), "{message:?}");
}

/// libFuzzer learns digits from this very comparison, and those that it wrote itself are no leak.
fn judge_secrecy(error: &SetupError, input: &[u8]) {
    let message = error.to_string();
    let mut parts = KEY_DIGITS.as_bytes().windows(MIN_LEAKED_DIGITS);
    let is_copied = parts.clone().any(|part| holds(input, &part[..MIN_LEAKED_DIGITS / 2]));
    assert!(is_copied || !parts.any(|part| holds(message.as_bytes(), part)), "{message}");
}

fn judge_settings(settings: &Settings, text: &str) {
    let mut units = BTreeSet::from([settings.session.address]);
    assert!(settings.peers.iter().all(|peer| units.insert(peer.address)));
    let sets =
        settings.peers.iter().map(|peer| &peer.scada_addresses).chain([&settings.clear_addresses]);
    let mut ranges: Vec<_> = sets.flat_map(|set| set.ranges()).collect();
    ranges.sort_by_key(|range| range.start());
    assert!(
        ranges.windows(2).all(|pair| pair[0].end() < pair[1].start()),
        "two sites share an address"
    );
    // An escape could spell the setting's name.
    let may_be_unkeyed = text.contains("danger_allow_unkeyed") || text.contains('\\');
    assert!(settings.session.suite != Suite::DangerUnkeyed || may_be_unkeyed);
}

/// The simulator fails if the engine spins.
fn run_engine(settings: Settings) {
    let request = with_checksums(settings.protocol, &frames::request_core(settings.protocol, 1));
    let mut spec =
        LinkSpec::new(settings.protocol, settings.session.suite, settings.ciphertext.baud);
    spec.settings[0] = settings;
    let mut link = Link::unpowered(spec);
    link.power_on(0);
    link.send(0, &request);
    link.run_for(Duration::from_secs(2));
    assert_eq!(link.take_heard(0), []);
}

pub fn check(input: &[u8]) -> bool {
    let (path, text) =
        (Path::new("file"), String::from_utf8_lossy(input).replace(KEY_MARK, KEY_DIGITS));
    let judge_error = |error: &SetupError| {
        judge_wording(error);
        judge_secrecy(error, input);
    };
    let record = key_file::parse(path, &text, 0).inspect_err(judge_error);
    if let Ok(record) = &record {
        let again = key_file::parse(path, &key_file::render(record), 1);
        assert_eq!(again.ok().as_ref(), Some(record));
    }
    let config = Config::parse(path, &text);
    let Ok(Config { settings, keys, .. }) = config.inspect_err(judge_error) else {
        return record.is_ok();
    };
    assert_eq!(keys.len(), settings.peers.len());
    judge_settings(&settings, &text);
    run_engine(settings);
    true
}

const KEY_FILES: [&str; 2] = [
    "format = 1\nkey = \"@\"\n",
    "format = 2\nkey = \"@\"\nmade = \"2030-01-31T12:00:00Z\"\nrotations = 7\nnext_key = \"@\"\n\
     next_made = 2031-01-31T12:00:00+01:00\nnext_for = \"replacement\"\n",
];

/// Between them and the examples, every setting.
const CONFIGS: [&str; 4] = [
    r#"format = 1 # @
role = "field"
address = 0x2
protocol = "modbus-ascii"
suite = "3-unkeyed"
danger_allow_unkeyed = true
plaintext = { port = "a", baud = 300, framing = "7E1", frame_pause_ms = 50, frame_gap_ms = 9 }
ciphertext = { port = "b", baud = 2400, dial_up = "result-codes", max_gap_ms = 900 }
modbus = { hold_off_ms = 500, ascii_starts = ":>", ascii_ends = "\n" }
alarms = { quiet_s = 60, key_age_days = 30 }
peer = [{ address = 1, key_file = "@" }]
"#,
    r#"format = 1
role = "master"
address = 1
protocol = "modbus-rtu"
suite = "compact-cut-through"
broadcast = "per-site" # "signed"
session = { lifetime_s = 600, max_delay_ms = 2000, tag_bytes = 16 }
peer = [{ address = 2, key_file = "@", scada_addresses = [17, "0x20-0x22; 40"] }]
plaintext = { port = "a", baud = 115200, echo = true }
[ciphertext]
port = "b"
baud = 9600
topology = "multi-drop"
duplex = "half"
keying = "rts"
cts_timeout_ms = 100
preamble_bytes = 4
max_key_down_ms = 5000
"#,
    r#"format = 1
role = "master"
address = 1
protocol = "iec101"
suite = "compact"
iec101 = { link_address_bytes = 2 }
plaintext = { port = "a", baud = 9600, framing = "8E1" }
ciphertext = { port = "b", baud = 9600, topology = "multi-drop" }
peer = [{ address = 2, key_file = "@", scada_addresses = [300] }]
"#,
    r#"format = 1
role = "field"
address = 2
protocol = "transparent"
suite = "2"
transparent = { delimiter = 13 }
plaintext = { port = "a", baud = 9600, framing = "7O1", flow_control = "rts-cts" }
ciphertext = { port = "b", baud = 9600 }
peer = [{ address = 1, key_file = "@" }]
"#,
];

const EXAMPLES: [&str; 3] = [
    include_str!("../../../../configs/dnp3-multi-drop-radio/master.toml"),
    include_str!("../../../../configs/dnp3-multi-drop-radio/field.toml"),
    include_str!("../../../../configs/modbus-radio/master.toml"),
];

pub fn seeds() -> Vec<Vec<u8>> {
    // Most mutations would land in the comments.
    let bare = |text: &str| {
        text.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect::<String>()
    };
    KEY_FILES.into_iter().chain(CONFIGS).chain(EXAMPLES).map(|text| bare(text).into()).collect()
}

#[test]
fn no_part_of_a_key_is_shown_wherever_it_is_pasted() {
    for seed in seeds() {
        for at in 0..=seed.len() {
            check(&[&seed[..at], KEY_MARK.as_bytes(), &seed[at..]].concat());
        }
    }
}
