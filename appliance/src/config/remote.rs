//! The edits that a running unit makes to its own config, and what it will not agree to.

use sspp::{Address, Protection, Suite};
use toml_edit::{Table, Value};

use super::Config;
use super::edit::{self, Setting};
use super::error::{Problem, SetupError, quoted};
use super::saved::ConfigText;
use super::schema::*;
use super::value::{self, FromText};
use crate::engine::{
    Broadcast, DialUp, Edit, Edited, Objection, Parameter, Peer, Rejection, Role, Settings, UNSET,
    Values, framing_value,
};

/// `ssppctl install` knows by this that a folder without it is older.
pub const CHANGED_NOTE: &str = "# `ssppctl set` has changed the suite or the line's speed.";
const SECOND_BAUD: &str = "ciphertext.second_baud";
const SECOND_BAUD_LIMIT: &str = "ciphertext.second_baud_s";

/// `NAME=VALUE`. A name needs its section only where two have it.
pub fn parse_assignment(text: &str) -> Result<(Parameter, u32), Problem> {
    let fix = || {
        let names = Vec::from_iter(Parameter::ALL.iter().map(|it| it.name()));
        format!("write NAME=VALUE, with one of {}", names.join(", "))
    };
    let (name, text) = text.split_once('=').unwrap_or((text, ""));
    let (name, text) = (name.trim().to_lowercase().replace('-', "_"), text.trim());
    let is_named = |it: &&Parameter| it.name() == name || it.name().ends_with(&format!(".{name}"));
    let cause = match *Vec::from_iter(Parameter::ALL.iter().filter(is_named)) {
        [&parameter] => return Ok((parameter, parse_value(parameter, text)?)),
        [] => "is not a setting that can be changed over the line",
        _ => "is a setting of both ports",
    };
    Err(Problem::new(format!("{} {cause}", quoted(&name)), fix()))
}

fn parse_value(parameter: Parameter, text: &str) -> Result<u32, Problem> {
    use Parameter as P;
    let number = match parameter {
        P::HoldOffMs | P::MasterTimeoutMs if text.eq_ignore_ascii_case("none") => return Ok(UNSET),
        P::Suite => return Ok(value::suite(text)?.wire_number().into()),
        P::Broadcast => return Ok(value::broadcast(text)? as u32),
        P::PlaintextFraming => {
            return value::framing(text).map(|(it, bits)| framing_value(it, bits));
        }
        P::TagBytes => TagBytes::from_text,
        P::LifetimeS => LifetimeS::from_text,
        P::MaxDelayMs => MaxDelayMs::from_text,
        P::QuietS => QuietS::from_text,
        P::KeyAgeDays => KeyAgeDays::from_text,
        P::HoldOffMs => HoldOffMs::from_text,
        P::MasterTimeoutMs => MasterTimeoutMs::from_text,
        P::FramePauseMs => FramePauseMs::from_text,
        P::FrameGapMs => FrameGapMs::from_text,
        P::PlaintextBaud | P::LineBaud => Baud::from_text,
        P::RtsLeadMs | P::RtsTailMs => RtsMs::from_text,
    };
    Ok(number(text)? as u32)
}

fn setting((parameter, value): (Parameter, u32)) -> Setting {
    match (parameter.word(value), value) {
        (Some(word), _) => Setting::new(parameter.name(), word),
        (None, UNSET) => Setting::unset(parameter.name()),
        (None, _) => Setting::new(parameter.name(), i64::from(value)),
    }
}

/// What is weaker in `new`, if anything.
fn weakening(old: Protection, new: Protection) -> Option<Parameter> {
    let (was, suite) = (old.suite(), new.suite());
    // Only the compact suites have forward secrecy.
    let is_weaker = [Suite::DangerUnkeyed, Suite::Pe].contains(&suite)
        || (was.is_encrypted() && !suite.is_encrypted())
        || (was.is_compact() && !suite.is_compact());
    let shorter = (new.tag_len() < old.tag_len()).then_some(Parameter::TagBytes);
    (was != suite && is_weaker).then_some(Parameter::Suite).or(shorter)
}

/// Before anything is parsed, so that the reason given is this one.
fn check_strength(old: &Settings, values: Values) -> Result<(), Rejection> {
    let (was, new) = (Values::of(old), values);
    let merged = Values::from_iter(was.iter().chain(new.iter()));
    let protection =
        merged.protection().ok_or(Rejection(Objection::Invalid, Some(Parameter::Suite)))?;
    let takes_group = new.without(was).get(Parameter::Broadcast) == Some(Broadcast::Group as u32);
    let weaker = weakening(old.session.protection(), protection);
    match weaker.or(takes_group.then_some(Parameter::Broadcast)) {
        Some(parameter) => Err(Rejection(Objection::Weaker, Some(parameter))),
        None => Ok(()),
    }
}

/// Whether a unit would reach the same peers with either.
pub fn has_same_line(one: &Settings, other: &Settings) -> bool {
    let line = |it: &Settings| (it.session.protection(), it.ciphertext.baud);
    let has_same_suites =
        |peer: &Peer| other.peer(peer.address).is_none_or(|it| it.protections == peer.protections);
    line(one) == line(other) && one.peers.iter().all(has_same_suites)
}

/// With what the unit's own log can say of it.
pub type Refused = (Rejection, Option<String>);

fn invalid(error: SetupError) -> Refused {
    let name = error.about_setting().map(|(name, _)| name);
    let about = Parameter::ALL.iter().copied().find(|it| Some(it.name()) == name);
    (Rejection(Objection::Invalid, about), Some(error.to_string()))
}

/// `parse` gives a config's text the ports that the unit runs with.
pub struct Editor<'a> {
    pub text: ConfigText,
    pub parse: &'a dyn Fn(&str) -> Result<Config, SetupError>,
}

impl Editor<'_> {
    fn config(&self) -> Result<Config, Refused> {
        (self.parse)(&self.text.saved).map_err(invalid)
    }

    fn apply(&mut self, settings: &[Setting]) -> Result<(), Refused> {
        self.text.apply(settings).map_err(invalid)
    }

    /// Returns the text that the config should have. Nothing is written.
    pub fn edit(mut self, edit: Edit) -> Result<Edited<String>, Refused> {
        let (before, old) = (self.text.saved.clone(), self.config()?);
        match edit {
            Edit::Preview(values) | Edit::Write(values) => self.set(&old, values)?,
            Edit::AddSpeed { baud, limit_s } => {
                self.set(&old, [(Parameter::LineBaud, baud)].into_iter().collect())?;
                self.text.saved.clone_from(&before);
                if baud != old.settings.ciphertext.baud {
                    let limit = Setting::new(SECOND_BAUD_LIMIT, i64::from(limit_s));
                    self.apply(&[Setting::new(SECOND_BAUD, i64::from(baud)), limit])?;
                }
            }
            Edit::Allow { site, values, is_certain } => {
                self.allow(&old.settings, site, values, is_certain)?
            }
        }
        let new = self.config()?.settings;
        if !has_same_line(&old.settings, &new) && !self.text.saved.contains(CHANGED_NOTE) {
            let mut document = self.text.document().map_err(invalid)?;
            edit::add_comment(&mut document, CHANGED_NOTE);
            self.text.update(&document).map_err(invalid)?;
        }
        let is_changed = self.text.saved != before;
        if is_changed && !old.settings.allows_remote_changes {
            return Err((Objection::Forbidden.into(), None));
        }
        Ok(Edited { config: self.text.saved, is_changed })
    }

    fn set(&mut self, config: &Config, values: Values) -> Result<(), Refused> {
        let old = &config.settings;
        check_strength(old, values).map_err(|rejection| (rejection, None))?;
        // A modem in a call, or a terminal server's raw port, keeps a speed of its own.
        let is_raw = config.ciphertext_port.tcp.as_ref().is_some_and(|tcp| !tcp.speaks_rfc2217);
        if values.without(Values::of(old)).get(Parameter::LineBaud).is_some()
            && (is_raw || old.dial_up != DialUp::Off)
        {
            return Err((Rejection(Objection::PortCannot, Some(Parameter::LineBaud)), None));
        }
        if values.get(Parameter::LineBaud).is_some() {
            self.apply(&[SECOND_BAUD, SECOND_BAUD_LIMIT].map(Setting::unset))?;
        }
        // One setting's default can follow from another, so the second pass may find more.
        let mut new = old.clone();
        for _ in 0..2 {
            self.apply(&Vec::from_iter(values.without(Values::of(&new)).iter().map(setting)))?;
            new = self.config()?.settings;
        }
        if let Some((parameter, _)) = values.without(Values::of(&new)).iter().next() {
            return Err((Rejection(Objection::Invalid, Some(parameter)), None));
        }
        // A tag that was not given may have changed with the suite.
        check_strength(old, Values::of(&new)).map_err(|rejection| (rejection, None))?;
        let (was, own) = (old.session.protection(), new.session.protection());
        if old.role == Role::Master && was != own {
            let lists = old.peers.iter().map(|peer| with(&peer.protections, was, own));
            self.list_suites(lists.enumerate(), own)?;
        }
        Ok(())
    }

    fn allow(
        &mut self,
        old: &Settings,
        site: Address,
        values: Values,
        is_certain: bool,
    ) -> Result<(), Refused> {
        let found = old.peers.iter().enumerate().find(|(_, peer)| peer.address == site);
        let Some(((at, peer), new)) = found.zip(values.protection()) else {
            return Err((Objection::Invalid.into(), None));
        };
        let own = old.session.protection();
        let list = with(&peer.protections, own, new);
        let is_new = list.len() > peer.protections.len().max(1);
        if let Some(parameter) = list.first().filter(|_| is_new).and_then(|&it| weakening(it, new))
        {
            return Err((Rejection(Objection::Weaker, Some(parameter)), None));
        }
        self.list_suites([(at, if is_certain { vec![new] } else { list })], own)
    }

    /// Each list is for the peer at that place.
    fn list_suites(
        &mut self,
        lists: impl IntoIterator<Item = (usize, Vec<Protection>)>,
        own: Protection,
    ) -> Result<(), Refused> {
        let mut document = self.text.document().map_err(invalid)?;
        for (at, list) in lists {
            let words = Vec::from_iter(list.iter().map(Protection::to_string)).join(", ");
            let section = Table::from_iter([("suites", Value::from(words).decorated(" ", ""))]);
            let edited = match list == [own] {
                true => edit::unset_in(&mut document, "peer", at, "suites"),
                false => edit::amend(&mut document, "peer", at, &section),
            };
            edited.map_err(|problem| invalid(self.text.error(problem)))?;
        }
        self.text.update(&document).map_err(invalid)
    }
}

/// A peer's list with one more. An empty list stands for `own`.
fn with(list: &[Protection], own: Protection, new: Protection) -> Vec<Protection> {
    let mut list = if list.is_empty() { vec![own] } else { list.to_vec() };
    if !list.contains(&new) {
        list.push(new);
    }
    list
}
