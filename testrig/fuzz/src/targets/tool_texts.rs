//! Any file as a site list for `ssppctl provision`, or as a capture for `ssppctl decode`.
//!
//! Each site's name must be one safe folder name, and the config must say what the list did. A
//! listing must cover every byte once, in printable ASCII.

use std::collections::BTreeSet;
use std::path::{Component, Path};
use std::sync::LazyLock;

use sspp::inspect::Inspector;
use sspp::{KEY_LEN, PresharedKey};
use sspp_appliance::config::Config;
use sspp_appliance::engine::{Broadcast, Role, Topology};
use sspp_appliance::scada::ProtocolId;
use sspp_sim::Link;
use sspp_sim::frames::{every_protocol, is_allowed};
use ssppctl::decode::capture::MAX_OCTETS;
use ssppctl::decode::input::{self, Format};
use ssppctl::sites::{self, Mode, Site};

use super::configs::judge_wording;
use crate::input::Input;
use crate::scenario::{LineKind, POLL_TIMEOUT, SETTLING_TIME, Scenario};
use crate::scratch;

/// A dump's repeat mark can make millions, which would only slow the fuzzer.
const MAX_LISTED_OCTETS: usize = 10_000;
const ROW_LEN: usize = 16;

fn master_config(sites: &[Site], protocol: ProtocolId) -> String {
    let section = |site: &Site| match site.mode {
        Mode::Protected => format!("[[peer]]\n{}", site.peer_settings(site.unit_address(protocol))),
        Mode::Clear => format!("[[clear]]\n{}", site.clear_settings()),
    };
    format!(
        "format = 1\nrole = 'master'\naddress = 1\nprotocol = '{}'\n\
         plaintext = {{ port = 'a', baud = 9600 }}\n\
         ciphertext = {{ port = 'b', baud = 9600, topology = 'mixed' }}\n{}",
        protocol.name(),
        sites.iter().map(section).collect::<String>()
    )
}

fn judge_site_list(content: &[u8], protocol: ProtocolId) -> bool {
    let folder = scratch::folder();
    let path = scratch::write(folder.path(), "sites.csv", content);
    let Ok(sites) = sites::read(&path, protocol).inspect_err(judge_wording) else { return false };
    for Site { name, .. } in &sites {
        let is_one_folder = Path::new(name).components().eq([Component::Normal(name.as_ref())]);
        assert!(is_one_folder && name != "master" && !name.contains(char::is_control), "{name:?}");
    }
    let config = Config::parse(&path, &master_config(&sites, protocol));
    let peers = config.expect("the daemon takes what the list gives").settings.peers;
    let protected = sites.iter().filter(|site| site.mode == Mode::Protected);
    let listed = protected.map(|site| (Some(&site.name), &site.scada_addresses));
    assert!(listed.eq(peers.iter().map(|peer| (peer.site.as_ref(), &peer.scada_addresses))));
    true
}

fn recorded_scenes() -> impl Iterator<Item = Scenario> {
    let is_recorded = |scenario: &Scenario| {
        scenario.victim == Role::Field
            && matches!(
                (scenario.line, scenario.protocol),
                (LineKind::Cable, ProtocolId::ModbusRtu)
                    | (LineKind::Broadcasting(_), ProtocolId::Dnp3)
            )
    };
    Scenario::all().map(|(scenario, _)| scenario).filter(is_recorded)
}

static RECORDED_KEYS: LazyLock<BTreeSet<[u8; KEY_LEN]>> =
    LazyLock::new(|| recorded_scenes().map(|scenario| scenario.spec().keys_of(0)[0]).collect());

fn judge_capture(content: &[u8], format: Format) -> bool {
    let capture = input::parse(content.to_vec(), format);
    assert!(capture.octets.len() <= MAX_OCTETS + 2 * content.len());
    if capture.octets.len() > MAX_LISTED_OCTETS {
        return true;
    }
    let mut inspector = Inspector::default();
    for key in RECORDED_KEYS.iter() {
        let key = PresharedKey::new(key).expect("OpenSSL works");
        inspector.add_key(None, Box::new(key));
    }
    inspector.learn(&[&capture.octets]).expect("OpenSSL works");
    let listed_len = inspector.entries(&capture.octets).fold(0, |end, entry| {
        let octets = entry.expect("OpenSSL works").octets;
        assert!(octets.start == end && !octets.is_empty());
        octets.end
    });
    assert_eq!(listed_len, capture.octets.len());
    let mut listing = Vec::new();
    ssppctl::decode::list(&capture, &inspector, &mut listing).expect("memory takes it");
    assert!(listing.iter().all(|&octet| octet == b'\n' || (b' '..=b'~').contains(&octet)));
    listed_len > 0
}

/// As a terminal, C source, Python and xxd show them.
fn as_texts(octets: &[u8]) -> [String; 4] {
    let each = |row: &[u8], before: &str, after: &str| -> String {
        row.iter().flat_map(|&octet| [before.into(), hex::encode([octet]), after.into()]).collect()
    };
    let xxd = |number: usize, row: &[u8]| {
        let words: Vec<_> = row.chunks(2).map(hex::encode).collect();
        let shown =
            |&octet: &u8| if (b' '..=b'~').contains(&octet) { char::from(octet) } else { '.' };
        let text: String = row.iter().map(shown).collect();
        format!("{:08x}: {:39}  {text}", number * ROW_LEN, words.join(" "))
    };
    type Form<'a> = &'a dyn Fn(usize, &[u8]) -> String;
    let forms: [Form; 4] = [
        &|_, row| each(row, "", " "),
        &|_, row| each(row, "0x", ", "),
        &|_, row| format!("b'{}'", each(row, "\\x", "")),
        &xxd,
    ];
    forms.map(|form| {
        octets.chunks(ROW_LEN).enumerate().map(|(number, row)| form(number, row) + "\n").collect()
    })
}

pub fn check(input: &[u8]) -> bool {
    let mut input = Input(input);
    match input.octet() % 3 {
        0 => {
            let mixed = every_protocol().filter(|&each| is_allowed(each, Topology::Mixed));
            let protocol = input.pick(&Vec::from_iter(mixed));
            judge_site_list(input.0, protocol)
        }
        1 => {
            let format = input.pick(&[Format::Auto, Format::Hex, Format::Raw]);
            judge_capture(input.0, format)
        }
        _ => {
            let octets = input.chunk();
            for text in as_texts(octets) {
                let capture = input::parse(text.clone().into(), Format::Auto);
                assert_eq!(capture.octets, octets, "{text}");
            }
            !octets.is_empty()
        }
    }
}

fn recording(scenario: Scenario) -> Vec<u8> {
    let mut link = Link::unpowered(scenario.spec());
    Role::ALL.iter().for_each(|&end| link.power_on(end));
    link.run_for(SETTLING_TIME);
    assert!(scenario.poll_passes(&mut link, 1));
    // A signature is new each time, and a seed must not be.
    if scenario.line != LineKind::Broadcasting(Broadcast::Signed) {
        link.send(Role::Master, &scenario.awaited_frame(2));
        link.run_for(POLL_TIMEOUT);
    }
    Role::ALL.iter().flat_map(|&end| link.take_carried(end)).map(|(_, octet)| octet).collect()
}

const SITE_LISTS: [&str; 2] = [
    include_str!("../../../../configs/sites.csv"),
    "\u{FEFF}Plant\r\nSite;SCADA addresses;Mode\r\n\"Weir \u{E9}\";=\"10-12\";\r\nB;'7.0;CLEAR\r\n",
];

const CAPTURES: [&str; 4] = [
    "0000000 a1fa 0023 0002 8001 0000 fa00 96b8 b776\n*\n0000030 8cfa 0001\n0000033\n",
    "00000000  fa a1 23 00 02 00 01 80  00 00 00 fa b8 96 76 b7  |..#...........v.|\n00000010\n",
    "2030-01-31 12:00:00.123 \x1b[31mTX\x1b[0m len=4: FAh $A1 x23 0x0 # note\r\n",
    "faa1230\n0020001\n",
];

pub fn seeds() -> Vec<Vec<u8>> {
    let lists = SITE_LISTS.map(|list| [&[0, 0], list.as_bytes()].concat());
    let sample: Vec<u8> = (0xE0..=0xFF).chain(*b"ab 12").collect();
    let texts = as_texts(&sample).into_iter().chain(CAPTURES.map(String::from)).map(Vec::from);
    let captures = texts.chain(recorded_scenes().map(recording));
    let captures = captures.map(|capture| [&[1, 0], &capture[..]].concat());
    lists.into_iter().chain(captures).chain([[&[2, 0xFF], &sample[..]].concat()]).collect()
}
