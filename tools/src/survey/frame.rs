//! What the survey keeps of a frame.

use std::hash::{DefaultHasher, Hash, Hasher};

use sspp_appliance::scada::modbus::EXCEPTION_FLAG;
use sspp_appliance::scada::{Direction, ProtocolId, dnp3};

const DNP3_CONTROL_AT: usize = 3;
const DNP3_FROM_MASTER: u8 = 0x80;
const DNP3_PRIMARY: u8 = 0x40;
const DNP3_SEQUENCE_AT: usize = 11;
const DNP3_FIRST_FRAGMENT: u8 = 0x80;
const DNP3_CONFIRM: u8 = 0;
const DNP3_READ: u8 = 1;
const DNP3_UNSOLICITED: u8 = 130;
/// After the link header, the transport octet, the sequence number and the function.
const DNP3_OBJECTS_AT: usize = 13;
const DNP3_FIRST_BLOCK_END: usize = 26;
/// Only a balanced line sets it, in the frames from the controlling station.
const IEC_101_FROM_MASTER: u8 = 0x80;
const IEC_101_PRIMARY: u8 = 0x40;
const IEC_101_FUNCTION: u8 = 0x0F;
const IEC_101_VARIABLE: u8 = 0x68;
const IEC_101_VARIABLE_CONTROL_AT: usize = 4;
const CRC_LEN: usize = 2;

/// What tells one of a site's polls from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestKey {
    /// `None` for a request of DNP3's link layer.
    pub function: Option<u8>,
    pub len: usize,
    /// Of which points it names. It is never shown.
    pub digest: u64,
}

impl RequestKey {
    fn new(function: Option<u8>, len: usize, points: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        points.hash(&mut hasher);
        Self { function, len, digest: hasher.finish() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Request(RequestKey),
    Response {
        function: u8,
    },
    /// Modbus that reads the same both ways, such as a single write and its echo.
    Either(RequestKey),
    Broadcast,
    /// IEC 101 from the master of an unbalanced line, or from the outstation of a balanced one.
    Primary(RequestKey),
    /// IEC 101's answer with no address.
    SingleCharacter,
    /// These two are DNP3's later frames of a request or a response.
    MoreRequest,
    MoreResponse,
    Unsolicited,
    LinkAnswer,
    /// Confirmations, and an outstation's own link requests.
    Other,
}

#[derive(Debug, Clone, Copy)]
pub struct Frame {
    pub protocol: ProtocolId,
    /// The outstation's, whichever way the frame went.
    pub address: u16,
    pub master_address: Option<u16>,
    pub kind: Kind,
    pub len: usize,
    /// It has too many fixed octets and checks to come by chance.
    pub is_certain: bool,
    pub shows_balanced_line: bool,
}

impl Frame {
    fn new(protocol: ProtocolId, address: u16, kind: Kind, len: usize) -> Self {
        Self {
            protocol,
            address,
            master_address: None,
            kind,
            len,
            is_certain: false,
            shows_balanced_line: false,
        }
    }

    pub fn iec101(protocol: ProtocolId, octets: &[u8]) -> Self {
        let (len, is_variable) = (octets.len(), octets.first() == Some(&IEC_101_VARIABLE));
        let control = octets.get(if is_variable { IEC_101_VARIABLE_CONTROL_AT } else { 1 });
        let Some((&control, address)) = control.zip(protocol.destination(octets)) else {
            return Self::new(protocol, 0, Kind::SingleCharacter, len);
        };
        let (function, is_from_master) =
            (control & IEC_101_FUNCTION, control & IEC_101_FROM_MASTER != 0);
        let request_key = RequestKey::new(Some(function), len, ());
        let kind = match (control & IEC_101_PRIMARY != 0, is_from_master) {
            _ if protocol.is_broadcast(octets) => Kind::Broadcast,
            (true, true) => Kind::Request(request_key),
            (true, false) => Kind::Primary(request_key),
            (false, true) => Kind::Other,
            (false, false) => Kind::Response { function },
        };
        Self {
            is_certain: is_variable,
            shows_balanced_line: is_from_master,
            ..Self::new(protocol, address, kind, len)
        }
    }

    pub fn dnp3(octets: &[u8]) -> Option<Self> {
        let protocol = ProtocolId::Dnp3;
        let control = *octets.get(DNP3_CONTROL_AT)?;
        let (from, to) = (protocol.source(octets)?, protocol.destination(octets)?);
        let (master, address, kind) = if control & DNP3_FROM_MASTER == 0 {
            (to, from, dnp3_from_outstation(octets, control))
        } else {
            (from, to, dnp3_from_master(octets, control))
        };
        let frame = Self::new(protocol, address, kind, octets.len());
        Some(Self { master_address: Some(master), is_certain: true, ..frame })
    }

    /// `message` begins with the address and the function, in binary. `len` is as on the line.
    pub fn modbus(
        protocol: ProtocolId,
        message: &[u8],
        len: usize,
        direction: Option<Direction>,
    ) -> Option<Self> {
        let (&[address, function], data) = message.split_first_chunk()?;
        // A read is known by its start and count, and a write by its start but not its values.
        let points_len = match function {
            1..=4 | 15 | 16 | 23 => 4,
            5 | 6 | 8 | 22 | 24 => 2,
            _ => 0,
        };
        let request_key = RequestKey::new(Some(function), len, data.get(..points_len));
        let kind = match direction {
            Some(Direction::Response) if address == 0 => return None,
            _ if address == 0 => Kind::Broadcast,
            Some(Direction::Request) => Kind::Request(request_key),
            Some(Direction::Response) => Kind::Response { function },
            None => Kind::Either(request_key),
        };
        Some(Self::new(protocol, address.into(), kind, len))
    }
}

pub fn is_modbus_exception(function: u8) -> bool {
    function & EXCEPTION_FLAG != 0
}

/// In a frame too short to hold one, the place of the function has the CRC.
fn dnp3_function(octets: &[u8]) -> Option<u8> {
    dnp3::function_code(octets).filter(|_| octets.len() >= DNP3_OBJECTS_AT + CRC_LEN)
}

fn dnp3_from_master(octets: &[u8], control: u8) -> Kind {
    let len = octets.len();
    match (dnp3::segment(octets), dnp3_function(octets)) {
        _ if control & DNP3_PRIMARY == 0 => Kind::Other,
        (Some(_), None) => Kind::MoreRequest,
        _ if ProtocolId::Dnp3.is_broadcast(octets) => Kind::Broadcast,
        (None, _) => Kind::Request(RequestKey::new(None, len, ())),
        (_, Some(DNP3_CONFIRM)) => Kind::Other,
        (_, function) => {
            // The first block's CRC changes with the sequence number, so it is left out.
            let objects = octets.get(DNP3_OBJECTS_AT..(len - CRC_LEN).min(DNP3_FIRST_BLOCK_END));
            let objects = (objects, octets.get(DNP3_FIRST_BLOCK_END + CRC_LEN..));
            let points = (function == Some(DNP3_READ)).then_some(objects);
            Kind::Request(RequestKey::new(function, len, points))
        }
    }
}

fn dnp3_from_outstation(octets: &[u8], control: u8) -> Kind {
    let is_first_fragment =
        octets.get(DNP3_SEQUENCE_AT).is_some_and(|it| it & DNP3_FIRST_FRAGMENT != 0);
    match (dnp3::segment(octets), dnp3_function(octets)) {
        _ if control & DNP3_PRIMARY == 0 => Kind::LinkAnswer,
        (None, _) => Kind::Other,
        (_, None) => Kind::MoreResponse,
        (_, Some(DNP3_UNSOLICITED)) => Kind::Unsolicited,
        _ if !is_first_fragment => Kind::MoreResponse,
        (_, Some(function)) => Kind::Response { function },
    }
}
