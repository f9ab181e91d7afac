//! A master unit's broadcast mode, as its line grows.

use sspp_appliance::config::{check_broadcast, shortest_safe_broadcast};
use sspp_appliance::engine::{Broadcast, Settings};

use super::edit::Setting;

pub const NOW_SIGNED: &str = "Broadcasts are now signed, which is shorter for so many sites. \
                              The other sites need no change.";

/// The settings with `signed`, if `per-site` is the longer for so many sites and that one fits.
pub fn outgrown(settings: &Settings, site_count: usize) -> Option<Settings> {
    let mut signed = settings.clone();
    signed.broadcast = Broadcast::Signed;
    let is_better = settings.broadcast == Broadcast::PerSite
        && shortest_safe_broadcast(settings, site_count) == Broadcast::Signed
        && check_broadcast(&signed, site_count).is_ok();
    is_better.then_some(signed)
}

pub fn setting(mode: Broadcast) -> Setting {
    Setting::new("broadcast", mode.name())
}
