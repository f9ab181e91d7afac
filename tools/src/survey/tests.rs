//! The survey on a virtual clock, behind a model of a UART that samples the line bit by bit.

use std::time::Duration;

use sspp_appliance::config::{MAX_SITES, Problem};
use sspp_appliance::port::Character;
use sspp_appliance::scada::{ProtocolId, ascii, dnp3, iec101, modbus};
use sspp_appliance::serial::{Parity, SerialFormat};

use super::analyzer::Analyzer;
use super::autobaud::{self, Autobaud};
use super::cycle::Cycle;
use super::findings::Findings;
use super::{report, scenario};

const TICK_S: f64 = 0.05;
const TURNAROUND_S: f64 = 0.03;
const USUAL: SerialFormat = SerialFormat { baud: 9600, parity: Parity::None, stop_bits: 1 };

fn parity_bit(octet: u8, parity: Parity) -> Option<bool> {
    (parity != Parity::None).then(|| (octet.count_ones() % 2 == 1) == (parity == Parity::Even))
}

/// What is sent, in bursts: the port that hears each, its start and its octets.
struct Line {
    format: SerialFormat,
    bursts: Vec<(usize, f64, Vec<u8>)>,
    now_s: f64,
    response_port: usize,
    /// Each time this octet is sent, its stop bit is spoilt.
    spoilt_octet: Option<u8>,
}

impl Line {
    fn new(format: SerialFormat, port_count: usize) -> Self {
        Self {
            format,
            bursts: Vec::new(),
            now_s: 0.0,
            response_port: port_count - 1,
            spoilt_octet: None,
        }
    }

    fn send(&mut self, port: usize, octets: &[u8]) {
        self.bursts.push((port, self.now_s, octets.to_vec()));
        self.now_s += self.format.characters(octets.len()).as_secs_f64() + TURNAROUND_S;
    }

    fn exchange(&mut self, (request, response): (Vec<u8>, Vec<u8>)) {
        self.send(0, &request);
        self.send(self.response_port, &response);
    }

    fn every(mut self, period_s: f64, rounds: u8, mut cycle: impl FnMut(&mut Self, u8)) -> Self {
        for round in 0..rounds {
            let next_s = self.now_s + period_s;
            cycle(&mut self, round);
            self.now_s = self.now_s.max(next_s);
        }
        self
    }

    /// What a UART at `format` makes of a burst, and how long after its start each is complete.
    fn sample(&self, octets: &[u8], format: SerialFormat) -> Vec<(f64, Character)> {
        let bits_of = |&octet: &u8| {
            let data = (0..8).map(move |bit| (octet >> bit) & 1 == 1);
            let stops = std::iter::repeat_n(true, self.format.stop_bits.into());
            [false]
                .into_iter()
                .chain(data)
                .chain(parity_bit(octet, self.format.parity))
                .chain(stops)
        };
        let bits: Vec<_> = octets.iter().flat_map(bits_of).collect();
        let level = |place: f64| bits.get(place as usize).copied().unwrap_or(true);
        let bit_len = f64::from(self.format.baud) / f64::from(format.baud);
        let stop_bit = 9 + u8::from(format.parity != Parity::None);
        let (mut characters, mut ready_at) = (Vec::new(), 0.0);
        for edge in (0..bits.len()).map(|edge| edge as f64) {
            let middle = |bit: u8| edge + (f64::from(bit) + 0.5) * bit_len;
            let is_falling = !level(edge) && (edge == 0.0 || level(edge - 1.0));
            if edge < ready_at || !is_falling || level(middle(0)) {
                continue;
            }
            let octet = (0..8).map(|bit| u8::from(level(middle(1 + bit))) << bit).sum();
            let is_flawed = !level(middle(stop_bit))
                || self.spoilt_octet == Some(octet)
                || parity_bit(octet, format.parity).is_some_and(|bit| bit != level(middle(9)));
            ready_at = middle(stop_bit);
            let after_s = (ready_at + bit_len / 2.0) / f64::from(self.format.baud);
            characters.push((after_s, Character { octet, is_flawed }));
        }
        characters
    }

    fn survey_with(&self, formats: Vec<SerialFormat>) -> Result<Findings, Problem> {
        let (mut autobaud, mut clock_s) = (Autobaud::new(formats, self.response_port + 1), 0.0);
        let mut wait = |autobaud: &mut Autobaud, until_s: f64| {
            while clock_s + TICK_S < until_s {
                clock_s += TICK_S;
                autobaud.pass_time(Duration::from_secs_f64(clock_s));
            }
        };
        for (port, start_s, octets) in &self.bursts {
            wait(&mut autobaud, *start_s);
            let format = autobaud.format();
            for (after_s, character) in self.sample(octets, format) {
                wait(&mut autobaud, start_s + after_s);
                if autobaud.format() == format {
                    autobaud.hear(*port, &[character], Duration::from_secs_f64(start_s + after_s));
                }
            }
        }
        wait(&mut autobaud, self.now_s);
        let (analyzer, search) = autobaud.finish();
        Findings::of(analyzer, Some(search))
    }

    fn survey(&self) -> Findings {
        self.survey_with(vec![self.format]).unwrap()
    }

    fn complaint(&self, formats: Vec<SerialFormat>) -> String {
        self.survey_with(formats).err().unwrap().cause
    }
}

fn capture(octets: &[u8], chunk_len: usize) -> Result<Findings, Problem> {
    let mut analyzer = Analyzer::new(Some(USUAL), 1, Duration::ZERO);
    for chunk in octets.chunks(chunk_len) {
        let sound = chunk.iter().map(|&octet| Character { octet, is_flawed: false });
        analyzer.hear(0, &Vec::from_iter(sound), Duration::ZERO);
    }
    analyzer.flush();
    Findings::of(analyzer, None)
}

/// The response has `data_len` octets of data.
fn read(protocol: ProtocolId, address: u8, start: u8, data_len: u8) -> (Vec<u8>, Vec<u8>) {
    let data = vec![0x5B; data_len.into()];
    let request = [address, 3, 0, start, 0, data_len / 2];
    let response = [&[address, 3, data_len], &data[..]].concat();
    match protocol {
        ProtocolId::ModbusRtu => (modbus::frame(&request), modbus::frame(&response)),
        ProtocolId::ModbusAscii => (ascii::frame(&request), ascii::frame(&response)),
        ProtocolId::Iec101 | ProtocolId::Iec101NoAddress | ProtocolId::Iec101TwoOctets => {
            let address = &[address, 0][..protocol.address_len().unwrap() as usize];
            let request = iec101::fixed(&[&[0x59 + start], address].concat());
            (request, iec101::variable(&[&[0x08], address, &data].concat()))
        }
        ProtocolId::Transparent => ([b"\x10\x02", &request[..], b"\x10\x03"].concat(), response),
        ProtocolId::Dnp3 => (
            dnp3::frame(0xC4, address.into(), 1, &[0xC0, 0xC1, 1, 60, start, 6]),
            dnp3::frame(0x44, 1, address.into(), &[&[0xC0, 0xC1, 129, 0, 0], &data[..]].concat()),
        ),
    }
}

fn rtu(messages: &[&str]) -> Vec<u8> {
    messages.iter().flat_map(|message| modbus::frame(&hex::decode(message).unwrap())).collect()
}

/// Each that has frames, and addresses in them.
fn addressed() -> impl Iterator<Item = ProtocolId> {
    ProtocolId::framed().filter(|protocol| protocol.has_addresses())
}

fn polled(protocol: ProtocolId, format: SerialFormat, rounds: u8) -> Line {
    Line::new(format, 1).every(2.0, rounds, |line, _| line.exchange(read(protocol, 17, 1, 4)))
}

/// Each site's address, requests and answers.
fn counts(findings: &Findings) -> Vec<(u16, u64, u64)> {
    let sites = findings.census.sites.iter();
    sites.map(|(&address, site)| (address, site.request_bytes.count, site.answered)).collect()
}

fn scenario_of(findings: &Findings) -> toml::Table {
    scenario::write(findings, &Cycle::of(findings).unwrap(), USUAL).text.parse().unwrap()
}

fn assert_reports(findings: &Findings, words: &str) {
    let report = report::describe(findings);
    assert!(report.contains(words), "{report}");
}

#[test]
fn every_speed_and_parity_is_found() {
    for (format, protocol) in autobaud::formats(None, None)
        .into_iter()
        .zip(Vec::from_iter(addressed()).into_iter().cycle())
    {
        let findings = polled(protocol, format, 120).survey_with(autobaud::formats(None, None));
        let findings = findings.unwrap_or_else(|problem| panic!("{format}: {problem}"));
        assert_eq!((findings.format, findings.census.protocol), (Some(format), protocol));
        assert_eq!(Vec::from_iter(findings.census.sites.into_keys()), [17], "{format}");
    }
}

#[test]
fn a_line_that_is_never_quiet_is_found_too() {
    let format = SerialFormat::new_8n1(2400);
    let line = Line::new(format, 2)
        .every(0.0, 255, |line, _| line.exchange(read(ProtocolId::Dnp3, 9, 1, 40)));
    assert_eq!(line.survey_with(autobaud::formats(None, None)).unwrap().format, Some(format));
}

#[test]
fn where_no_parity_is_clean_the_cleanest_wins() {
    for format in autobaud::formats(Some(9600), None) {
        let line = Line { spoilt_octet: Some(4), ..polled(ProtocolId::ModbusRtu, format, 30) };
        let findings = line.survey_with(autobaud::formats(Some(9600), None)).unwrap();
        assert_eq!(findings.format, Some(format));
        assert!(findings.tally.flawed_percent() > 1 && findings.tally.frames > 10);
    }
}

#[test]
fn seven_bit_ascii_is_told_by_its_eighth_bit() {
    for (parity, framing) in [(Parity::Even, "7E1"), (Parity::Odd, "7O1"), (Parity::None, "7N2")] {
        let mut line = polled(ProtocolId::ModbusAscii, USUAL, 2);
        assert_eq!(line.survey().seven_bit_framing, None);
        for octet in line.bursts.iter_mut().flat_map(|(_, _, octets)| octets) {
            *octet |= u8::from(parity_bit(*octet, parity).unwrap_or(true)) << 7;
        }
        assert_eq!(line.survey().seven_bit_framing, Some(framing));
    }
}

#[test]
fn the_length_of_a_link_address_is_found_and_single_characters_are_answers() {
    let format = SerialFormat { parity: Parity::Even, ..USUAL };
    for (protocol, port_count) in ProtocolId::IEC_101.into_iter().flat_map(|it| [(it, 1), (it, 2)])
    {
        let (request, response) = read(protocol, 17, 2, 8);
        let line = Line::new(format, port_count).every(1.0, 10, |line, _| {
            line.exchange((request.clone(), vec![iec101::ACK]));
            line.exchange((request.clone(), response.clone()));
        });
        let findings = line.survey();
        let address = if protocol.has_addresses() { 17 } else { 0 };
        assert_eq!(
            (findings.census.protocol, counts(&findings)),
            (protocol, vec![(address, 20, 20)])
        );
        assert_eq!((findings.noise_len, findings.other_protocols.len()), (0, 0));
        assert_eq!(findings.is_point_to_point(), address == 0);
    }
}

#[test]
fn frames_that_could_be_read_two_ways_are_read_the_right_way() {
    // The answer begins with a frame that has no address.
    let status = [iec101::fixed(&[0x49, 11]), iec101::fixed(&[0x0B, 11])].concat();
    let findings = capture(&status.repeat(2), 1).unwrap();
    assert_eq!(
        (findings.census.protocol, counts(&findings)),
        (ProtocolId::Iec101, vec![(11, 2, 2)])
    );
    // The write begins with a frame of IEC 101.
    let findings = capture(&rtu(&["100600061601"; 4]), 1).unwrap();
    assert_eq!(findings.census.protocol, ProtocolId::ModbusRtu);
    let findings = capture(&read(ProtocolId::Iec101, 17, 1, 8).1, 1).unwrap();
    assert_reports(&findings, "1 byte, on an unbalanced line");
    assert_reports(&findings, "is a guess");
}

#[test]
fn on_a_balanced_line_what_the_outstation_begins_is_unsolicited() {
    let (command, event) =
        (iec101::variable(&[0xD3, 5, 45, 1]), iec101::variable(&[0x53, 5, 1, 1]));
    let frames = [command, iec101::fixed(&[0, 5]), event, iec101::fixed(&[0x80, 5])];
    let findings = capture(&frames.concat().repeat(3), 7).unwrap();
    assert_eq!((counts(&findings), findings.census.sites[&5].unsolicited), (vec![(5, 3, 3)], 3));
    assert!(findings.is_point_to_point());
}

#[test]
fn an_unknown_protocol_gets_transparent_mode_with_its_format_and_pause() {
    let even = |baud| SerialFormat { baud, parity: Parity::Even, stop_bits: 1 };
    for (format, flags) in [
        (USUAL, "--baud 9600 --frame-pause-ms 20 "),
        (SerialFormat::new_8n1(1200), "--baud 1200 --frame-pause-ms 34 "),
        (even(19_200), "--baud 19200 --framing 8E1 --frame-pause-ms 20 "),
    ] {
        let line = polled(ProtocolId::Transparent, format, 255);
        let fix = line.survey_with(autobaud::formats(None, None)).err().unwrap().fix;
        assert!(fix.contains(&format!("pair --protocol transparent {flags}")), "{fix}");
    }
    for (parity, framing) in [(Parity::Even, "7E1"), (Parity::Odd, "7O1")] {
        let text = b"METER\r\n".map(|it| it | (u8::from(parity_bit(it, parity).unwrap()) << 7));
        let line = Line::new(USUAL, 1).every(1.0, 5, |line, _| line.send(0, &text));
        let fix = line.survey_with(vec![USUAL]).err().unwrap().fix;
        assert!(fix.contains(&format!("--plaintext-framing {framing}")), "{fix}");
    }
}

#[test]
fn a_wrong_speed_or_parity_is_named() {
    let line = polled(ProtocolId::ModbusRtu, SerialFormat::new_8n1(4800), 5);
    assert!(line.complaint(vec![USUAL]).contains("at 9600 8N1: the line is at another baud rate"));
    assert!(line.complaint(autobaud::formats(None, None)).contains("may be at another baud rate"));
    let odd = polled(ProtocolId::ModbusRtu, SerialFormat { parity: Parity::Odd, ..USUAL }, 5);
    let findings = odd.survey_with(vec![SerialFormat { parity: Parity::Even, ..USUAL }]).unwrap();
    assert_reports(&findings, "100 % of the bytes had a wrong parity");
}

#[test]
fn noise_makes_no_site() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |len| Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(len));
    let crackle = Line::new(USUAL, 1).every(1.0, 255, |line, _| line.send(0, &noise(40)));
    assert!(crackle.complaint(autobaud::formats(None, None)).contains("sound characters at 9600"));
    let unusual = Line { format: SerialFormat::new_8n1(7200), ..crackle };
    assert!(unusual.complaint(autobaud::formats(None, None)).contains("the line is noisy"));

    // Long enough for several CRCs to pass by chance.
    let (request, response) = read(ProtocolId::ModbusRtu, 17, 1, 4);
    let exchanges = [request, response].concat().repeat(2);
    let findings = capture(&[noise(500_000), exchanges, noise(100)].concat(), 8192).unwrap();
    assert!(findings.uncertain_count > 0 && !findings.is_partly_protected);
    assert_eq!(counts(&findings), [(17, 2, 2)]);
    assert_reports(&findings, "The line is noisy");
    for pattern in [
        &[0][..],
        &[0xFF],
        &[0xFF, 0xFF, 0, 0, 0],
        &[0xFA, 0xA1],
        b":0",
        &[5, 0x64],
        &[0xE5],
        &[0x68],
    ] {
        assert!(capture(&pattern.repeat(300), 64).is_err(), "{pattern:?}");
    }
}

#[test]
fn frames_inside_frames_make_no_site() {
    let inner = rtu(&["630600010002", "630600010002"]);
    let outer = [rtu(&["110300000008"]), modbus::frame(&[&[17, 3, 16], &inner[..]].concat())];
    for chunk_len in [1, 7, 4096] {
        assert_eq!(counts(&capture(&outer.concat().repeat(3), chunk_len).unwrap()), [(17, 3, 3)]);
    }
}

#[test]
fn awkward_modbus_exchanges_are_paired_however_they_are_batched() {
    let exchanges = [
        // The response's CRC ends in 00, and a broadcast's 00 follows it.
        &["110300640001", "11030210f5", "0006000a0001"][..],
        &["110300640001", "1103020001", "0006000a0001"],
        &["1106000a01f4", "1106000a01f4"],
        &["110100000018", "110103010203"],
        &["110300c80002", "118302"],
        &["1164", "1164deadbeef010203"],
        &["11080000a537", "11080000a537"],
    ];
    let octets = rtu(&exchanges.concat());
    for chunk_len in [1, 5, 4096] {
        let findings = capture(&octets, chunk_len).unwrap();
        assert_eq!((counts(&findings), findings.noise_len), (vec![(17, 7, 7)], 0));
        assert_reports(&findings, "2, of 8 bytes");
    }
}

#[test]
fn glitches_around_frames_are_not_noise() {
    let (request, response) = read(ProtocolId::ModbusRtu, 17, 1, 2);
    let octets = [&[0][..], &request, &[0xFF, 0], &response, &[0]].concat().repeat(3);
    let findings = capture(&octets, 1).unwrap();
    assert_eq!((counts(&findings), findings.noise_len), (vec![(17, 3, 3)], 0));
    assert_eq!(findings.census.broadcast_bytes.count, 0);
}

#[test]
fn a_dead_site_is_listed_and_its_retries_are_not_answers() {
    for port_count in [1, 2] {
        let line = Line::new(USUAL, port_count).every(10.0, 2, |line, _| {
            line.exchange(read(ProtocolId::ModbusRtu, 17, 1, 4));
            for request in ["1206000a01f4", "1206000a01f4", "130303000001", "130303000001"] {
                line.send(0, &rtu(&[request]));
                line.now_s += 1.5;
            }
        });
        let findings = line.survey();
        assert_eq!(counts(&findings), [(17, 2, 2), (18, 4, 0), (19, 4, 0)]);
        assert_reports(&findings, "Polled, but never answered: 18, 19.");
    }
}

#[test]
fn one_direction_alone_gives_the_sites_and_says_what_is_missing() {
    for protocol in addressed().filter(|&it| it != ProtocolId::Iec101TwoOctets) {
        let (request, response) = read(protocol, 17, 1, 4);
        for (frame, words) in [(request, "No response was heard"), (response, "No request was")] {
            let findings = capture(&frame.repeat(2), 64).unwrap();
            assert!(findings.census.sites.contains_key(&17) && Cycle::of(&findings).is_none());
            assert_reports(&findings, words);
        }
    }
}

#[test]
fn dnp3_fragments_are_summed_and_special_addresses_are_no_sites() {
    let (request, _) = read(ProtocolId::Dnp3, 10, 1, 0);
    let from_site = |data: &[u8]| dnp3::frame(0x44, 1, 10, data);
    let frames = [
        request,
        dnp3::frame(0x00, 1, 10, &[]),
        from_site(&[0xC0, 0xF0, 130, 0, 0]),
        from_site(&[&[0x40, 0xA1, 129][..], &[0; 247]].concat()),
        from_site(&[0x81, 0, 0, 0, 0]),
        dnp3::frame(0xC4, 10, 1, &[0xC0, 0xC1, 0]),
        from_site(&[0xC2, 0x42, 129, 0, 0]),
        // Its request went unheard.
        from_site(&[0xC3, 0xC3, 129, 0, 0]),
        dnp3::frame(0xC4, 0xFFFF, 1, &[0xC0, 0xC1, 2]),
        dnp3::frame(0xC9, dnp3::SELF_ADDRESS, 1, &[]),
    ];
    let findings = capture(&frames.concat(), 3).unwrap();
    assert_eq!(counts(&findings), [(10, 1, 1)]);
    let site = &findings.census.sites[&10];
    assert_eq!((site.response_bytes.max, site.unsolicited), (292.0 + 17.0 + 17.0, 1));
    assert_reports(&findings, "1, of 15 bytes");
    assert_reports(&findings, "Left out as reserved: 65532.");
}

#[test]
fn the_schedule_is_recovered() {
    for (protocol, port_count) in addressed().zip([1, 2, 2, 1, 2]) {
        let line = Line::new(USUAL, port_count).every(5.0, 24, |line, round| {
            line.exchange(read(protocol, 18, 1, 4));
            line.exchange(read(protocol, 17, 1, 4));
            if round % 6 == 0 {
                line.exchange(read(protocol, 17, 2, 4));
            }
        });
        let scenario = scenario_of(&line.survey());
        assert_eq!(scenario["period_s"].as_float(), Some(5.0));
        assert_eq!(scenario["topology"].as_str(), Some("multi-drop"));
        assert_eq!(scenario.contains_key("duplex"), port_count == 1);
        let polls = scenario["poll"].as_array().unwrap();
        let timer_s = |poll: &toml::Value| poll.get("every_s")?.as_float();
        let heard = polls.iter().map(|poll| (poll["address"].as_integer().unwrap(), timer_s(poll)));
        assert_eq!(Vec::from_iter(heard), [(18, None), (17, None), (17, Some(30.0))]);
        assert_eq!(polls[0]["turnaround_ms"].as_float(), Some(30.0));
    }
}

#[test]
fn a_master_that_never_rests_is_round_robin_and_its_largest_response_is_kept() {
    let line = Line::new(USUAL, 2).every(0.0, 10, |line, round| {
        line.exchange(read(ProtocolId::Dnp3, 10, 2, if round == 4 { 200 } else { 0 }));
        line.now_s += 0.0705;
    });
    let scenario = scenario_of(&line.survey());
    assert_eq!((scenario.get("period_s"), scenario["pause_ms"].as_integer()), (None, Some(100)));
    let polls = scenario["poll"].as_array().unwrap().iter();
    assert_eq!(Vec::from_iter(polls.filter_map(|it| it["response_bytes"].as_integer())), [39, 241]);
}

#[test]
fn a_second_protocol_is_named_and_not_listed() {
    let exchange = |protocol, address| <[_; 2]>::from(read(protocol, address, 1, 4)).concat();
    let octets = [exchange(ProtocolId::Dnp3, 10).repeat(2), exchange(ProtocolId::ModbusRtu, 17)];
    let findings = capture(&octets.concat(), 64).unwrap();
    assert_eq!(counts(&findings), [(10, 2, 2)]);
    assert_reports(&findings, "Also modbus-rtu, for 17.");
}

#[test]
fn endless_new_addresses_and_polls_find_a_limit() {
    let poll = |number: u16| {
        let [high, low] = number.to_be_bytes();
        dnp3::frame(0xC4, number % 5000, 1, &[0xC0, 0xC0, 1, high, low])
    };
    let findings = capture(&Vec::from_iter((0..25_000).flat_map(poll)), 8192).unwrap();
    let poll_count: usize = findings.census.sites.values().map(|site| site.polls.len()).sum();
    assert_eq!((findings.census.sites.len(), poll_count), (MAX_SITES, 4 * MAX_SITES));
    assert_reports(&findings, "too many sites or polls");
}
