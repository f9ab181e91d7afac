//! What the two directions both use.

use sspp::{CryptoError, Endpoint, GroupRole, Place, Random};

use super::event::Events;
use super::health::Health;
use super::line_settings::{Role, Topology};
use super::orders::Orders;
use super::routes::Routes;
use super::sequence::SequenceWatch;
use super::settings::Settings;
use super::tap::Tap;
use super::transactions::Transactions;
use super::turns::{Listener, Turns};

pub(super) struct Shared {
    pub endpoint: Endpoint,
    pub events: Events,
    pub routes: Routes,
    pub transactions: Transactions,
    pub sequence: SequenceWatch,
    pub turns: Turns,
    pub listener: Listener,
    pub orders: Orders,
    pub health: Health,
    pub tap: Tap,
}

impl Shared {
    pub fn new(settings: &Settings, mut random: Box<dyn Random>) -> Result<Self, CryptoError> {
        // For back-off and numbering, which need no secrecy.
        let mut seed = [0; 8];
        random.fill(&mut seed)?;
        let mut rng = fastrand::Rng::with_seed(u64::from_le_bytes(seed));

        let mut session = settings.session.clone();
        session.numbers_payloads = settings.protocol.is_modbus();
        let proof = settings.broadcast_proof();
        session.broadcast_proof = proof.unwrap_or(session.broadcast_proof);
        session.group_role = proof.and(Some(match settings.role {
            Role::Master => GroupRole::Sender,
            Role::Field => GroupRole::Member,
        }));
        session.place = match (settings.topology, settings.role) {
            (Topology::PointToPoint, _) => Place::PointToPoint,
            (_, Role::Master) => Place::Master,
            (_, Role::Field) => Place::Site,
        };
        session.order_role = Some(settings.role.in_orders());
        Ok(Self {
            endpoint: Endpoint::new(session, random),
            events: Events::default(),
            routes: Routes::new(settings),
            transactions: Transactions::new(settings, rng.u8(..)),
            sequence: SequenceWatch::new(settings.protocol),
            turns: Turns::new(settings, rng),
            listener: Listener::new(settings),
            orders: Orders::new(settings),
            health: Health::new(settings),
            tap: Tap::default(),
        })
    }
}
