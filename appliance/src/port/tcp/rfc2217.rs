//! RFC 2217, without its I/O. A terminal server is told our speed and framing. A program with a
//! virtual COM port asks us for its own, and is told ours. Either may have made the connection.

use std::io;

use super::telnet::{DO, DONT, Decoder, Item, WILL, WONT};
use crate::serial::{Parity, SerialFormat};

const BINARY: u8 = 0;
const SUPPRESS_GO_AHEAD: u8 = 3;
const COM_PORT: u8 = 44;

const SET_BAUDRATE: u8 = 1;
const SET_DATASIZE: u8 = 2;
const SET_PARITY: u8 = 3;
const SET_STOPSIZE: u8 = 4;
const SET_CONTROL: u8 = 5;
const FLOWCONTROL_SUSPEND: u8 = 8;
const FLOWCONTROL_RESUME: u8 = 9;
const SET_LINESTATE_MASK: u8 = 10;
const PURGE_DATA: u8 = 12;
/// A server's commands are a client's, plus this.
const FROM_SERVER: u8 = 100;
const NO_FLOW_CONTROL: u8 = 1;
const BOTH_BUFFERS: u8 = 3;

const OFFERS: [(u8, u8); 5] = [
    (WILL, BINARY),
    (DO, BINARY),
    (WILL, SUPPRESS_GO_AHEAD),
    (DO, SUPPRESS_GO_AHEAD),
    (WILL, COM_PORT),
];

pub(super) struct Rfc2217 {
    format: SerialFormat,
    decoder: Decoder,
    has_sent_settings: bool,
    has_accepted_client: bool,
    /// The settings that the server has yet to confirm.
    unconfirmed: Vec<u8>,
    pub is_suspended: bool,
    /// To be sent.
    pub output: Vec<u8>,
}

impl Rfc2217 {
    pub fn new(format: SerialFormat) -> Self {
        let mut this = Self {
            format,
            decoder: Decoder::default(),
            has_sent_settings: false,
            has_accepted_client: false,
            unconfirmed: (SET_BAUDRATE..=SET_STOPSIZE).collect(),
            is_suspended: false,
            output: Vec::new(),
        };
        OFFERS.into_iter().for_each(|(verb, option)| this.negotiate(verb, option));
        this
    }

    pub fn is_agreed(&self) -> bool {
        self.unconfirmed.is_empty()
    }

    pub fn send(&mut self, data: &[u8]) {
        data.iter().for_each(|&octet| Item::Data(octet).encode(&mut self.output));
    }

    /// Returns the octet of data that this one completes.
    pub fn receive(&mut self, octet: u8) -> io::Result<Option<u8>> {
        match self.decoder.push(octet) {
            Some(Item::Data(octet)) => return Ok(Some(octet)),
            Some(Item::Negotiation { verb, option }) => self.on_negotiation(verb, option)?,
            Some(Item::Subnegotiation(octets)) => {
                if let [COM_PORT, command, value @ ..] = &octets[..] {
                    self.on_command(*command, value)?;
                }
            }
            None => {}
        }
        Ok(None)
    }

    /// An answer to an offer is never answered, so there is no loop.
    fn on_negotiation(&mut self, verb: u8, option: u8) -> io::Result<()> {
        match (verb, option) {
            (DONT | WONT, BINARY) => {
                return Err(io::Error::other("the far end refuses Telnet's binary mode"));
            }
            (DO, COM_PORT) if !self.has_sent_settings => self.send_settings(),
            (WILL, COM_PORT) if !self.has_accepted_client => {
                self.has_accepted_client = true;
                self.negotiate(DO, COM_PORT);
            }
            (_, BINARY | SUPPRESS_GO_AHEAD | COM_PORT) => {}
            (DO, _) => self.negotiate(WONT, option),
            (WILL, _) => self.negotiate(DONT, option),
            _ => {}
        }
        Ok(())
    }

    fn send_settings(&mut self) {
        self.has_sent_settings = true;
        self.command(PURGE_DATA, &[BOTH_BUFFERS]);
        // XON and XOFF would be taken out of the data.
        self.command(SET_CONTROL, &[NO_FLOW_CONTROL]);
        for setting in SET_BAUDRATE..=SET_STOPSIZE {
            self.command(setting, &self.setting(setting).1);
        }
    }

    fn on_command(&mut self, code: u8, value: &[u8]) -> io::Result<()> {
        let (is_from_server, command) =
            code.checked_sub(FROM_SERVER).map_or((false, code), |command| (true, command));
        match (is_from_server, command) {
            (_, FLOWCONTROL_SUSPEND) => self.is_suspended = true,
            (_, FLOWCONTROL_RESUME) => self.is_suspended = false,
            (true, SET_BAUDRATE..=SET_STOPSIZE) if self.has_sent_settings => {
                let ((name, ours), format) = (self.setting(command), self.format);
                if value != ours {
                    let cause =
                        format!("the server cannot run at {format}: it kept another {name}");
                    return Err(io::Error::other(cause));
                }
                self.unconfirmed.retain(|&setting| setting != command);
            }
            (false, SET_BAUDRATE..=SET_STOPSIZE) => {
                self.unconfirmed.clear();
                self.command(command + FROM_SERVER, &self.setting(command).1);
            }
            (false, SET_CONTROL | SET_LINESTATE_MASK..=PURGE_DATA) => {
                self.command(command + FROM_SERVER, value);
            }
            _ => {}
        }
        Ok(())
    }

    /// Its name, and our value.
    fn setting(&self, command: u8) -> (&'static str, Vec<u8>) {
        let SerialFormat { baud, parity, stop_bits } = self.format;
        let parity = match parity {
            Parity::None => 1,
            Parity::Odd => 2,
            Parity::Even => 3,
        };
        match command {
            SET_BAUDRATE => ("speed", baud.to_be_bytes().into()),
            SET_DATASIZE => ("number of data bits", vec![8]),
            SET_PARITY => ("parity", vec![parity]),
            _ => ("number of stop bits", vec![stop_bits]),
        }
    }

    fn negotiate(&mut self, verb: u8, option: u8) {
        Item::Negotiation { verb, option }.encode(&mut self.output);
    }

    fn command(&mut self, code: u8, value: &[u8]) {
        Item::Subnegotiation([&[COM_PORT, code], value].concat()).encode(&mut self.output);
    }
}

#[cfg(test)]
mod tests {
    use super::super::telnet::tests::loaded_octet;
    use super::*;

    const FORMAT: SerialFormat = SerialFormat { baud: 65_280, parity: Parity::Even, stop_bits: 2 };

    /// Returns the data.
    fn pass(from: &mut Rfc2217, to: &mut Rfc2217) -> io::Result<Vec<u8>> {
        from.output.drain(..).filter_map(|octet| to.receive(octet).transpose()).collect()
    }

    fn agree(one: SerialFormat, other: SerialFormat) -> io::Result<[Rfc2217; 2]> {
        let [mut one, mut other] = [one, other].map(Rfc2217::new);
        for _ in 0..3 {
            assert_eq!([pass(&mut one, &mut other)?, pass(&mut other, &mut one)?], [[0_u8; 0]; 2]);
        }
        Ok([one, other])
    }

    #[test]
    fn a_server_is_sent_each_setting_with_ff_escaped() {
        let mut client = Rfc2217::new(FORMAT);
        client.output.clear();
        [255, 253, 44].into_iter().for_each(|octet| drop(client.receive(octet)));
        let commands = ["0c03", "0501", "010000ffff00", "0208", "0303", "0402"];
        assert_eq!(
            hex::encode(&client.output),
            commands.map(|it| format!("fffa2c{it}fff0")).concat()
        );
        assert!(!client.is_agreed());
    }

    #[test]
    fn two_ends_agree_fall_silent_and_carry_every_octet() {
        let [mut one, mut other] = agree(FORMAT, FORMAT).unwrap();
        assert!([&one, &other].iter().all(|end| end.is_agreed() && end.output.is_empty()));
        let data = Vec::from_iter((0..=255).chain([255, 13, 0, 13, 10]));
        one.send(&data);
        assert_eq!(pass(&mut one, &mut other).unwrap(), data);
    }

    #[test]
    fn a_setting_that_the_server_does_not_take_is_named() {
        let error = agree(FORMAT, SerialFormat { parity: Parity::None, ..FORMAT }).err().unwrap();
        assert!(error.to_string().ends_with("another parity"), "{error}");
    }

    #[test]
    fn no_input_draws_much_more_output_than_its_own_length() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let (mut end, mut input) = (Rfc2217::new(FORMAT), Vec::new());
            while input.len() < 500 {
                input.extend(rng.choice([&[][..], &[255, 250, 44], &[255, 240]]).unwrap());
                input.extend((0..rng.usize(..4)).map(|_| loaded_octet(&mut rng)));
            }
            input.iter().for_each(|&octet| drop(end.receive(octet)));
            assert!(end.output.len() < 100 + 2 * input.len());
        }
    }
}
