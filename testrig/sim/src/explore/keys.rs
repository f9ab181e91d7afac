//! Follows the long-term keys on the two disks.

use sspp_appliance::keys::KeyRecord;

use crate::Link;
use crate::wiretap::Message;
use crate::world::breach::{Checker, Verdict};

pub(super) type Key = [u8; sspp::KEY_LEN];

#[derive(Default)]
pub(super) struct Keys {
    /// Every key that either disk has held.
    seen: Vec<Key>,
    /// The field unit's key when a rotation was last reported done, or at the start.
    last_rotated: Option<Key>,
}

fn records(link: &mut Link) -> [KeyRecord; 2] {
    [0, 1].map(|at| link.disk(at).records.values().next().expect("a unit has one peer").clone())
}

impl Keys {
    pub fn check_disks(&mut self, link: &mut Link) -> Verdict {
        let [master, field] = records(link);
        self.last_rotated.get_or_insert(*field.key);
        let of_master = [Some(*master.key), master.next.as_ref().map(|next| *next.key)];
        for key in of_master.into_iter().flatten() {
            if !self.seen.contains(&key) {
                self.seen.push(key);
            }
        }
        Checker::Agreement
            .require(of_master.contains(&Some(*field.key)), "the disks have no key in common")
    }

    /// Whether each disk has one key, and it is the same.
    pub fn are_settled(link: &mut Link) -> bool {
        let [master, field] = records(link);
        master == field && master.next.is_none()
    }

    /// `session_key` is the long-term key under which the master unit's session was made.
    pub fn check_rotated(&mut self, link: &mut Link, session_key: Option<Key>) -> Verdict {
        let key = Some(*records(link)[1].key);
        let require = |holds, otherwise| Checker::Agreement.require(holds, otherwise);
        require(Self::are_settled(link), "a rotation is done, and the disks differ")?;
        require(session_key == key, "a rotation is done, on a session made under an old key")?;
        let before = std::mem::replace(&mut self.last_rotated, key);
        require(before != key, "a rotation is done, and the key is the same")
    }

    /// A control message's key and body.
    pub fn open(&self, message: &Message) -> Verdict<(Key, Vec<u8>)> {
        let opened = self.seen.iter().rev().find_map(|key| Some((*key, message.open(key)?)));
        opened.ok_or_else(|| Checker::Agreement.breach("a message is under a key of neither disk"))
    }
}
