//! What an old copy of a folder must not undo at its unit.

use std::collections::BTreeMap;
use std::path::Path;

use sspp_appliance::config::remote::{CHANGED_NOTE, has_same_line};
use sspp_appliance::config::{Config, Problem};
use sspp_appliance::engine::Peer;

use super::installed::Installed;
use super::keys::{KeyChange, Step};
use crate::unit::revoked::Revoked;
use crate::unit::text::ConfigText;
use crate::wording::{MAX_NAMES_SHOWN, listed, peer_label};

/// A config that is to take an installed one's place.
pub struct Update<'a> {
    line: &'a str,
    installed: &'a Installed,
    offered: &'a Config,
    /// The installed sites that the folder lacks, with their keys' paths within the store.
    dropped: Vec<(&'a Peer, Option<&'a Path>)>,
    /// The installed sites whose keys differ from the folder's, and stay.
    kept: Vec<&'a Peer>,
    /// Those that the folder's config lacks. They are kept, since an even older copy may come later.
    pub revoked_here: Vec<Revoked>,
    revoked_in_folder: Vec<Revoked>,
    predates_set: bool,
}

impl<'a> Update<'a> {
    pub fn new(
        line: &'a str,
        installed: &'a Installed,
        (text, offered): (&ConfigText, &'a Config),
        steps: &[Step],
    ) -> Self {
        let changes = BTreeMap::from_iter(steps.iter().map(|step| (&step.name, step.change)));
        let (mut dropped, mut kept) = (Vec::new(), Vec::new());
        for (peer, name) in installed.config.settings.peers.iter().zip(&installed.key_names) {
            match name.as_ref().and_then(|name| changes.get(name)) {
                None => dropped.push((peer, name.as_deref())),
                Some(KeyChange::Kept) => kept.push(peer),
                Some(_) => {}
            }
        }
        Self {
            line,
            installed,
            offered,
            dropped,
            kept,
            predates_set: installed.text.saved.contains(CHANGED_NOTE)
                && !text.saved.contains(CHANGED_NOTE)
                && !has_same_line(&installed.config.settings, &offered.settings),
            revoked_here: Revoked::only_in(&installed.text, text),
            revoked_in_folder: Revoked::only_in(text, &installed.text),
        }
    }

    pub fn check(&self, steps: &[Step], replace_keys: bool) -> Result<(), Problem> {
        let unit = |Config { settings, .. }: &Config| {
            format!("{} unit {}", settings.role.name(), settings.session.address)
        };
        let (installed, offered) = (unit(&self.installed.config), unit(self.offered));
        if installed == offered {
            self.refuse_revoked_sites()?;
            self.refuse_less_protection()?;
        }
        if replace_keys {
            return Ok(());
        }
        if installed == offered && self.predates_set {
            return Err(Problem::new(
                "the folder has the suite or line speed from before `ssppctl set`, which would cut \
                 this unit off",
                format!(
                    "install an up-to-date folder, or first delete the comment about `ssppctl set` \
                     from {}",
                    self.installed.text.path.display()
                ),
            ));
        }
        // One unit's config with another's key would take a working line out of service.
        let has_other_keys = steps.iter().any(|step| step.change != KeyChange::Same);
        if installed != offered && has_other_keys {
            return Err(Problem::new(
                format!(
                    "{} is installed as {installed}, and the folder is for {offered}",
                    self.line
                ),
                "give this unit's own folder, or another --line. To turn this board into the \
                 other unit, add --replace-keys",
            ));
        }
        if let Some(peer) = self.kept.iter().find(|peer| self.is_revoked_in_folder(peer)) {
            return Err(Problem::new(
                format!(
                    "the key of {} is revoked in the folder, but is still in use on this unit",
                    peer_label(peer)
                ),
                "first revoke it here too, with `ssppctl site revoke`",
            ));
        }
        self.cut_off("the folder would cut off installed sites").map_or(Ok(()), |cause| {
            let fix =
                "install an up-to-date folder, or first remove each with `ssppctl site revoke`";
            Err(Problem::new(cause, fix))
        })
    }

    /// Nothing, if every site that goes has been revoked in the folder.
    pub fn cut_off(&self, label: &str) -> Option<String> {
        let lost = self.dropped.iter().filter(|(peer, _)| !self.is_revoked_in_folder(peer));
        listed(label, &Vec::from_iter(lost.map(|(peer, _)| peer_label(peer))), MAX_NAMES_SHOWN)
    }

    pub fn revoked_keys(&self) -> impl Iterator<Item = &Path> {
        let revoked = self.dropped.iter().filter(|(peer, _)| self.is_revoked_in_folder(peer));
        revoked.filter_map(|(_, name)| *name)
    }

    fn is_revoked_in_folder(&self, peer: &Peer) -> bool {
        self.revoked_in_folder.iter().any(|note| note.is_about(peer))
    }

    fn refuse_revoked_sites(&self) -> Result<(), Problem> {
        let installed = &self.installed.config.settings.peers;
        let is_revoked = |peer: &&Peer| {
            self.revoked_here.iter().any(|note| note.is_about(peer))
                && !installed.iter().any(|now| now.address == peer.address && now.site == peer.site)
        };
        self.offered.settings.peers.iter().find(is_revoked).map_or(Ok(()), |peer| {
            Err(Problem::new(
                format!("the folder has {}, which was revoked at this unit", peer_label(peer)),
                "remove it from the folder, or first give it a new key here with `ssppctl site add`",
            ))
        })
    }

    fn refuse_less_protection(&self) -> Result<(), Problem> {
        let (installed, offered) = (&self.installed.config.settings, &self.offered.settings);
        let protected = installed.peers.iter().map(|peer| &peer.scada_addresses);
        let revoked = self.revoked_here.iter().map(|note| &note.scada_addresses);
        let mut addresses =
            protected.chain(revoked).flat_map(|set| set.ranges()).cloned().flatten();
        let is_exposed = |&address: &u16| {
            offered.clear_addresses.contains(address)
                && !installed.clear_addresses.contains(address)
        };
        addresses.find(is_exposed).map_or(Ok(()), |address| {
            Err(Problem::new(
                format!(
                    "the folder would make SCADA address {address} a clear drop, with no \
                     protection"
                ),
                format!(
                    "install an up-to-date folder, or first give it a [[clear]] section in {}",
                    self.installed.text.path.display()
                ),
            ))
        })
    }
}
