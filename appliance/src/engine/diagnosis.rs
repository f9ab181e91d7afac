//! What can be wrong with a unit, a site or an address.

/// The numbers go on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Diagnosis {
    PortMissing = 1,
    DeviceNoise = 2,
    MasterSilent = 3,
    LineSilent = 4,
    LineNoise = 5,
    PeerPlaintext = 6,
    WrongKey = 7,
    SettingsDiffer = 8,
    LineTooSlow = 9,
    SiteSilent = 10,
    RtuSilent = 11,
    KeyOverdue = 12,
    CrcSwapped = 13,
    CrcMissing = 14,
    UnknownAddress = 15,
    ForeignAddress = 16,
    BroadcastOff = 17,
    Overload = 18,
    LateReplies = 19,
    PollsLost = 20,
    SecondMaster = 21,
    CablesSwapped = 22,
    DataLost = 23,
    NotEnrolled = 24,
    /// Of a later release.
    Other = 255,
}

impl Diagnosis {
    /// In the order in which to look into them.
    pub const ALL: [Self; 25] = [
        Self::PortMissing,
        Self::NotEnrolled,
        Self::CablesSwapped,
        Self::CrcSwapped,
        Self::CrcMissing,
        Self::DeviceNoise,
        Self::SecondMaster,
        Self::MasterSilent,
        Self::LineSilent,
        Self::LineNoise,
        Self::PeerPlaintext,
        Self::WrongKey,
        Self::SettingsDiffer,
        Self::LineTooSlow,
        Self::SiteSilent,
        Self::UnknownAddress,
        Self::ForeignAddress,
        Self::Overload,
        Self::DataLost,
        Self::LateReplies,
        Self::RtuSilent,
        Self::PollsLost,
        Self::BroadcastOff,
        Self::KeyOverdue,
        Self::Other,
    ];

    /// Whether it keeps every poll from a site.
    pub fn is_of_link(self) -> bool {
        (Self::LineSilent as u8..=Self::SiteSilent as u8).contains(&(self as u8))
    }

    pub(super) fn may_be_from_second_master(self) -> bool {
        use Diagnosis::*;
        [MasterSilent, LineSilent, LineNoise, SiteSilent, RtuSilent, PollsLost].contains(&self)
    }

    pub(super) fn first_of(diagnoses: impl Iterator<Item = Self>) -> Option<Self> {
        diagnoses.min_by_key(|diagnosis| Self::ALL.iter().position(|listed| listed == diagnosis))
    }
}
