//! How to build a simulated link.

use std::time::Duration;

use sspp::{Address, Endpoint, KEY_LEN, PresharedKey, Suite};
use sspp_appliance::engine::{
    Broadcast, Duplex, Keying, Peer, Redundancy, Role, Settings, Topology,
};
use sspp_appliance::keys::KeyRecord;

use sspp_appliance::scada::{AddressSet, ProtocolId};
use sspp_appliance::serial::SerialFormat;
use sspp_appliance::standby::{other_address, other_master};

use crate::bus::BusSpec;
use crate::disk::Disk;
use crate::uart::Uart;
use crate::unit::{Meter, SeededRandom};

/// One place on the line: 0 or [`Role::Master`], and then the drops.
pub trait Station: Copy {
    fn index(self) -> usize;
}

impl Station for Role {
    fn index(self) -> usize {
        self as usize
    }
}

impl Station for usize {
    fn index(self) -> usize {
        self
    }
}

pub const MASTER: usize = 0;

/// The SCADA address that the drop at this station usually has.
pub fn address_of(station: usize) -> u16 {
    16 + station as u16
}

/// One drop of a multi-drop line.
#[derive(Clone)]
pub struct Site {
    pub addresses: AddressSet,
    /// It has no unit: its device is wired to the line.
    pub is_clear: bool,
}

impl Site {
    pub fn protected(address: u16) -> Self {
        Self { addresses: [address..=address].into_iter().collect(), is_clear: false }
    }

    pub fn clear(address: u16) -> Self {
        Self { is_clear: true, ..Self::protected(address) }
    }
}

fn unmetered(work: &mut dyn FnMut()) -> u64 {
    work();
    0
}

/// Each list has an entry for each station.
#[derive(Clone)]
pub struct LinkSpec {
    pub settings: Vec<Settings>,
    pub has_unit: Vec<bool>,
    /// Two units share a key if these are equal, and no other two have the same one.
    pub keys: Vec<[u8; KEY_LEN]>,
    pub drift_ppm: Vec<i32>,
    pub bus: BusSpec,
    /// At both ports of every unit.
    pub uart: Uart,
    pub seed: u64,
    pub meter: Meter,
}

fn key_for(mut key: [u8; KEY_LEN], one: Address, other: Address) -> [u8; KEY_LEN] {
    key[..2].copy_from_slice(&one.max(other).get().to_be_bytes());
    key
}

fn unit_address(station: usize) -> Address {
    Address::new(station as u16 + 1).expect("not reserved")
}

impl LinkSpec {
    /// Point to point, with every port at `baud`, 8N1.
    pub fn new(protocol: ProtocolId, suite: Suite, baud: u32) -> Self {
        let format = SerialFormat::new_8n1(baud);
        Self::with_ports(protocol, suite, format, format)
    }

    /// Point to point.
    pub fn with_ports(
        protocol: ProtocolId,
        suite: Suite,
        plaintext: SerialFormat,
        line: SerialFormat,
    ) -> Self {
        let settings = [Role::Master, Role::Field].map(|role| {
            let addresses = (unit_address(role.index()), unit_address(role.other().index()));
            Settings::new(role, protocol, suite, addresses, plaintext, line)
        });
        Self {
            settings: settings.into(),
            has_unit: vec![true; 2],
            keys: vec![[0x5A; KEY_LEN]; 2],
            drift_ppm: vec![0; 2],
            bus: BusSpec::default(),
            uart: Uart::Ideal,
            seed: 1,
            meter: unmetered,
        }
    }

    /// Changes the settings of every unit.
    pub fn with(mut self, change: impl Fn(&mut Settings)) -> Self {
        self.settings.iter_mut().for_each(change);
        self
    }

    /// Half duplex, on two wires.
    pub fn half_duplex(mut self) -> Self {
        self.bus.two_wire = true;
        self.with(|settings| settings.duplex = Duplex::Half)
    }

    /// Half duplex, with each transmitter keyed by RTS.
    pub fn keyed(self, lead: Duration, tail: Duration) -> Self {
        self.half_duplex().with(|settings| {
            let wiring = &mut settings.ciphertext_wiring;
            (wiring.keying, wiring.rts_lead, wiring.rts_tail) = (Keying::Rts, lead, tail);
        })
    }

    pub fn with_uart(self, uart: Uart) -> Self {
        Self { uart, ..self }
    }

    pub fn with_broadcast(self, mode: Broadcast) -> Self {
        self.with(|settings| settings.broadcast = mode)
    }

    /// Multi-drop, with a unit at each of these many drops.
    pub fn multi_drop(self, count: usize) -> Self {
        self.with_drops(&Vec::from_iter((1..=count).map(address_of).map(Site::protected)))
    }

    /// The same, but that the drop at station `clear` has no unit.
    pub fn mixed(self, count: usize, clear: usize) -> Self {
        let site = |at| Site { is_clear: at == clear, ..Site::protected(address_of(at)) };
        self.with_drops(&Vec::from_iter((1..=count).map(site)))
    }

    /// Replaces the field end by these drops, which are stations 1 and up.
    pub fn with_drops(mut self, sites: &[Site]) -> Self {
        let (count, field) = (sites.len() + 1, self.settings[1].clone());
        self.settings.resize(count, field);
        self.keys.resize(count, self.keys[1]);
        self.drift_ppm.resize(count, 0);
        self.has_unit = [true].into_iter().chain(sites.iter().map(|site| !site.is_clear)).collect();
        let (clear, protected): (Vec<_>, Vec<_>) = (1..).zip(sites).partition(|(_, s)| s.is_clear);
        // As `ssppctl provision` numbers them.
        let base =
            usize::from(self.settings[0].protocol.properties().unit_addresses.start() & 0xFF00);
        let unit_address = |station| unit_address(if station == 0 { 0 } else { base + station });
        for (station, settings) in self.settings.iter_mut().enumerate() {
            settings.session.address = unit_address(station);
            settings.topology =
                if clear.is_empty() { Topology::MultiDrop } else { Topology::Mixed };
        }
        let peer = |&(station, site): &(usize, &Site)| Peer {
            scada_addresses: site.addresses.clone(),
            ..Peer::new(unit_address(station))
        };
        let master = &mut self.settings[0];
        master.peers = protected.iter().map(peer).collect();
        master.clear_addresses =
            clear.iter().flat_map(|(_, s)| s.addresses.ranges()).cloned().collect();
        self
    }

    /// Adds a standby master unit, as the last station. Call it after the drops are added.
    pub fn with_standby(mut self) -> Self {
        let mut unit = self.settings[MASTER].clone();
        let protocol = unit.protocol;
        unit.session.address = other_master(unit.session.address, protocol).expect("not reserved");
        for peer in &mut unit.peers {
            peer.address = other_address(peer.address, protocol).expect("not reserved");
        }
        self.settings[MASTER].redundancy = Some(Redundancy::Primary);
        unit.redundancy = Some(Redundancy::Standby);
        self.settings.push(unit);
        self.has_unit.push(true);
        self.keys.push([0xA5; KEY_LEN]);
        self.drift_ppm.push(0);
        self.bus.has_standby = true;
        self
    }

    pub fn standby(&self) -> Option<usize> {
        self.bus.has_standby.then(|| self.settings.len() - 1)
    }

    pub(crate) fn disk_of(&self, station: usize) -> Disk {
        let record = |key: [u8; KEY_LEN]| KeyRecord::new(key.into(), 0);
        let standby = self.standby().zip(self.settings[station].standby_ends());
        let standby =
            standby.map(|(at, ends)| record(key_for(self.keys[at], ends.master, ends.site)));
        let peers = self.settings[station].peers.iter().map(|peer| peer.address);
        let records =
            self.keys_of(station).into_iter().map(|key| record(key).with_standby(standby.clone()));
        Disk { records: peers.zip(records).collect(), ..Disk::default() }
    }

    /// What this station's unit runs the protocol with, for a caller that takes the engine's place.
    pub fn endpoint(&self, station: usize) -> Endpoint {
        let settings = &self.settings[station];
        let random = SeededRandom(fastrand::Rng::with_seed(station as u64));
        let mut endpoint = Endpoint::new(settings.endpoint_settings(), Box::new(random));
        for (peer, key) in settings.peers.iter().zip(self.keys_of(station)) {
            endpoint
                .add_peer(peer.address, Box::new(PresharedKey::new(&key).expect("OpenSSL works")));
        }
        endpoint
    }

    /// This station's key for each of its peers.
    pub fn keys_of(&self, station: usize) -> Vec<[u8; KEY_LEN]> {
        let Settings { peers, session, .. } = &self.settings[station];
        peers
            .iter()
            .map(|peer| key_for(self.keys[station], peer.address, session.address))
            .collect()
    }
}
