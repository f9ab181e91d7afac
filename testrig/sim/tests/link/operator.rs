//! Helpers for what an operator does.

pub use sspp_appliance::engine::{Diagnosis, Failure, Goal, Success};
pub use sspp_appliance::keys::{KeyFault, KeyRecord, NextKey, Purpose};
pub use sspp_sim::DiskFault;

use sspp_appliance::engine::{Peer, Settings};

use crate::common::*;
use crate::line::*;

pub const ORD: u8 = 0x29;
pub const RPT: u8 = 0x2A;

/// Point to point and multi-drop, each full and half duplex.
pub fn every_line(protocol: ProtocolId, suite: Suite, baud: u32) -> Vec<LinkSpec> {
    let lines = [LinkSpec::new(protocol, suite, baud), drops(protocol, suite, baud, 3)];
    lines.into_iter().flat_map(both_duplexes).collect()
}

pub fn unit(link: &Link, station: usize) -> Address {
    link.settings(station).session.address
}

pub fn submit(link: &mut Link, station: usize, goal: Goal) -> u64 {
    let peer = unit(link, station);
    link.operate(Master, |engine, _| engine.request(peer, goal)).unwrap()
}

pub fn result_of(link: &mut Link, id: u64) -> Option<Result<Success, Failure>> {
    link.take_finished().iter().find(|finished| finished.id == id).map(|finished| finished.result)
}

/// `meanwhile` passes the time.
pub fn manage_while(
    link: &mut Link,
    station: usize,
    goal: Goal,
    mut meanwhile: impl FnMut(&mut Link),
) -> Result<Success, Failure> {
    let (id, gives_up_at) = (submit(link, station, goal), link.now() + seconds(300));
    while link.now() < gives_up_at {
        meanwhile(link);
        if let Some(result) = result_of(link, id) {
            return result;
        }
    }
    panic!("the request never ended");
}

pub fn manage(link: &mut Link, station: usize, goal: Goal) -> Result<Success, Failure> {
    manage_while(link, station, goal, |link| link.run_for(ms(50)))
}

/// The master unit's record for this site, and the site's own.
pub fn records(link: &mut Link, station: usize) -> [KeyRecord; 2] {
    let (master, site) = (unit(link, 0), unit(link, station));
    [link.disk(Master).records[&site].clone(), link.disk(station).records[&master].clone()]
}

pub fn restart(link: &mut Link, station: usize) {
    link.power_off(station);
    link.run_for(ms(100));
    link.power_on(station);
}

/// Whether one of a few polls passes.
pub fn comes_back(link: &mut Link, station: usize) -> bool {
    (0..6).any(|_| poll(link, station).is_some())
}

/// One management request, which is kept from reaching the line.
pub fn intercept_request(link: &mut Link, goal: Goal) -> Vec<u8> {
    link.take_carried(Master);
    link.set_tap(Master, |_| None);
    submit(link, 1, goal);
    link.run_for(ms(1500));
    link.clear_tap(Master);
    let [message] = &link.take_messages(Master)[..] else { panic!("not one message") };
    assert_eq!(message_type(message), ORD);
    message.clone()
}

pub fn reload_master(link: &mut Link, change: impl FnOnce(&mut Settings)) {
    let mut settings = link.settings(Master).clone();
    change(&mut settings);
    link.disk(Master).records.retain(|&peer, _| settings.peer(peer).is_some());
    link.reload(Master, settings);
}

pub fn revoke(link: &mut Link, station: usize) -> (Peer, KeyRecord) {
    let (address, [record, _]) = (unit(link, station), records(link, station));
    let peer = link.settings(Master).peer(address).unwrap().clone();
    reload_master(link, |settings| settings.peers.retain(|peer| peer.address != address));
    (peer, record)
}

/// Returns the disk of the unit that is to take this site's place.
pub fn prepare_replacement(link: &mut Link, station: usize, is_at_once: bool) -> sspp_sim::Disk {
    let (key, site) = (KeyRecord::new([9; 32].into(), 0), unit(link, station));
    let record = link.disk(Master).records.get_mut(&site).unwrap();
    if is_at_once {
        *record = key.clone();
    } else {
        record.next =
            Some(NextKey { key: key.key.clone(), made_at_s: 0, purpose: Purpose::Replacement });
    }
    reload_master(link, |_| {});
    sspp_sim::Disk { records: [(unit(link, 0), key)].into(), ..Default::default() }
}
