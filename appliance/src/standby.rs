//! A line can have two master units, the primary and the standby. A field unit has a different
//! address towards each, so that even a short header says whose a message is.

use sspp::Address;

use crate::scada::ProtocolId;

/// The addresses of a master unit and of a field unit, as the two know each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ends {
    pub master: Address,
    pub site: Address,
}

/// The address of a line's other master unit.
pub fn other_master(master: Address, protocol: ProtocolId) -> Option<Address> {
    Address::new(master.get() ^ protocol.properties().standby_bits.0)
}

/// A field unit's address towards the other master unit.
pub fn other_address(site: Address, protocol: ProtocolId) -> Option<Address> {
    Address::new(site.get() ^ protocol.properties().standby_bits.1)
}

impl Ends {
    /// The same site and its other master unit, unless an address would be reserved or used twice.
    pub fn other(self, protocol: ProtocolId) -> Option<Self> {
        let (master, site) =
            (other_master(self.master, protocol)?, other_address(self.site, protocol)?);
        let is_distinct = master != self.site && site != self.master && master != site;
        is_distinct.then_some(Self { master, site })
    }
}
