//! Counts of the engine's activity, and the health that they show.

mod addresses;
mod alarms;
mod counts;
mod device_input;
mod health;
mod tries;

pub use addresses::{AddressHealth, DropCount};
pub use alarms::AlarmHealth;
pub(super) use counts::Statistics;
pub use counts::{SiteCounts, UnitCounts};
pub use health::{ActiveMaster, SiteHealth, UnitHealth};
