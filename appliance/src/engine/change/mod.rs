//! Changing a running unit's settings, so that no mistake and no power cut can cut it off.
//!
//! New settings are tried in memory, and lapse unless the master unit says to keep them. Only then
//! is the config written. The line's speed is the exception, and `speed.rs` has it.

mod order;
mod speed;

use std::time::Duration;

use sspp::Instant;

use super::activity::Activity;
use super::event::Event;
use super::line_settings::Role;
use super::parameter::{Parameter, Values};
use super::settings::Settings;
pub use order::{Change, Edit, Edited, Objection, Rejection, Stage, Step, Verdict};
pub(super) use order::{decode_verdict, encode_verdict};
use speed::SpeedSearch;

/// A verdict that nobody has fetched by then is about a file that may have changed.
const VERDICT_LIFETIME: Duration = Duration::from_secs(30);

/// What a unit is asked to do about its own settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Task {
    Change(Change),
    /// An [`Edit::Allow`], or a field unit's own settling on a speed.
    Edit(Edit),
}

enum Plan {
    /// It needs no look at the config.
    Answer(Verdict),
    Edit(Edit),
}

struct Trial {
    values: Values,
    settings: Settings,
    until: Instant,
}

pub(super) struct Changes {
    /// As in the config.
    kept: Settings,
    trial: Option<Trial>,
    search: Option<SpeedSearch>,
    /// Since when the engine has had other settings than it should.
    due_since: Option<Instant>,
    /// A request has gone by, and its reply has not.
    is_in_exchange: bool,
    at_work: Option<(Task, Edit)>,
    waiting_edit: Option<Edit>,
    finished: Option<(Task, Verdict, Instant)>,
    /// Its port could not take these.
    unfit: Option<Values>,
    rng: fastrand::Rng,
    pub event: Option<Event>,
}

impl Changes {
    pub fn new(settings: &Settings, rng: fastrand::Rng) -> Self {
        Self {
            kept: settings.clone(),
            trial: None,
            search: None,
            due_since: None,
            is_in_exchange: false,
            at_work: None,
            waiting_edit: None,
            finished: None,
            unfit: None,
            rng,
            event: None,
        }
    }

    /// The config has been read, which ends any trial. Returns what to run with.
    pub fn load(&mut self, settings: Settings) -> Settings {
        self.event = self.trial.take().map(|_| Event::TrialEnded).or(self.event);
        self.set_kept(settings);
        self.due_since = None;
        self.wanted()
    }

    fn set_kept(&mut self, settings: Settings) {
        let search = self.search.take().filter(|search| search.is_for(&settings));
        self.search = search.or_else(|| SpeedSearch::new(&settings));
        self.kept = settings;
    }

    pub fn wanted(&self) -> Settings {
        let settings = self.trial.as_ref().map_or(&self.kept, |trial| &trial.settings).clone();
        match &self.search {
            Some(search) => settings.at_line_speed(search.baud()),
            None => settings,
        }
    }

    fn stage_of(&self, values: Values) -> Option<Stage> {
        let is_running = match (&self.search, values.get(Parameter::LineBaud)) {
            (Some(search), Some(baud)) if search.has(baud) => search.baud() == baud,
            _ => self.trial.as_ref().filter(|trial| trial.values == values).map(|_| true)?,
        };
        Some(if is_running && self.due_since.is_none() { Stage::OnTrial } else { Stage::Staged })
    }

    /// `None` while the config's keeper is at work. Ask again then.
    pub fn take(&mut self, task: Task, now: Instant) -> Option<Verdict> {
        let finished =
            self.finished.take_if(|(it, _, at)| *it == task && now < *at + VERDICT_LIFETIME);
        if finished.is_some() || self.at_work.is_some() {
            return finished.map(|(_, verdict, _)| verdict);
        }
        let plan = match task {
            Task::Change(change) => self.plan(change, now),
            Task::Edit(_) if self.trial.is_some() => Plan::Answer(Err(Objection::Busy.into())),
            Task::Edit(edit) => Plan::Edit(edit),
        };
        let edit = match plan {
            Plan::Edit(edit) => edit,
            Plan::Answer(verdict) => return Some(verdict),
        };
        (self.at_work, self.waiting_edit) = (Some((task, edit)), Some(edit));
        None
    }

    fn plan(&mut self, change: Change, now: Instant) -> Plan {
        let Change { step, limit_s, values } = change;
        let until = now + Duration::from_secs(limit_s.into());
        let speed = values.get(Parameter::LineBaud).filter(|_| self.kept.role == Role::Field);
        if speed.is_some() && values.iter().count() > 1 {
            return Plan::Answer(Err(Rejection(Objection::Invalid, Some(Parameter::LineBaud))));
        }
        match (step, self.stage_of(values), speed) {
            (Step::Check, _, _) if self.unfit.take() == Some(values) => {
                Plan::Answer(Err(Objection::PortCannot.into()))
            }
            (Step::Keep, Some(Stage::OnTrial), _) => Plan::Edit(Edit::Write(values)),
            (Step::Try, Some(stage), _) => {
                self.trial.iter_mut().for_each(|trial| trial.until = trial.until.min(until));
                self.search.iter_mut().for_each(|search| search.last_until(until));
                // Modems that buffer, and pseudo-terminals, carry messages at either speed.
                if let Some((search, baud)) =
                    self.search.as_mut().zip(speed).filter(|_| limit_s == 0)
                {
                    search.turn_to(baud);
                    self.due_since.get_or_insert(now);
                }
                Plan::Answer(Ok(stage))
            }
            (_, Some(stage), _) => Plan::Answer(Ok(stage)),
            (Step::Try, None, _)
                if self.trial.is_some() || (self.search.is_some() && speed.is_some()) =>
            {
                Plan::Answer(Err(Objection::Busy.into()))
            }
            (Step::Try, None, Some(baud)) => Plan::Edit(Edit::AddSpeed { baud, limit_s }),
            (_, None, _) => Plan::Edit(Edit::Preview(values)),
        }
    }

    pub fn poll_edit(&mut self) -> Option<Edit> {
        self.waiting_edit.take()
    }

    /// Returns the task that it was for.
    pub fn on_edited(&mut self, outcome: Result<Edited, Rejection>, now: Instant) -> Option<Task> {
        let (task, edit) = self.at_work.take()?;
        let verdict =
            outcome.and_then(|Edited { config: settings, is_changed }| match (task, edit) {
                _ if !is_changed && self.trial.is_none() => Ok(Stage::Kept),
                (Task::Change(Change { step, limit_s, values }), Edit::Preview(_)) => match step {
                    _ if !is_changed => Ok(Stage::Kept),
                    Step::Check => Ok(Stage::Acceptable),
                    Step::Keep => Err(Objection::NotOnTrial.into()),
                    Step::Try => {
                        let until = now + Duration::from_secs(limit_s.into());
                        self.trial = Some(Trial { values, settings, until });
                        (self.due_since, self.event) = (Some(now), Some(Event::TrialBegan));
                        Ok(Stage::Staged)
                    }
                },
                _ => {
                    self.trial = None;
                    self.set_kept(settings);
                    self.due_since.get_or_insert(now);
                    let is_staged = matches!(edit, Edit::AddSpeed { .. });
                    self.event = matches!(edit, Edit::Write(_)).then_some(Event::ChangeKept);
                    Ok(if is_staged { Stage::Staged } else { Stage::Kept })
                }
            });
        self.finished = Some((task, verdict, now));
        Some(task)
    }

    pub fn handle(&mut self, activity: Activity, now: Instant) {
        self.is_in_exchange = match (activity, self.kept.role) {
            (Activity::FromDevice { .. }, Role::Master)
            | (Activity::ToDevice { .. }, Role::Field) => true,
            (Activity::Reply { is_final: true, .. }, _) | (Activity::FromDevice { .. }, _) => false,
            _ => self.is_in_exchange,
        };
        let settled = self.search.as_mut().and_then(|search| search.handle(activity, now));
        if let Some(baud) = settled.filter(|_| self.due_since.is_none() && self.at_work.is_none()) {
            let values = Values::from_iter([(Parameter::LineBaud, baud)]);
            self.finished = None;
            self.take(Task::Edit(Edit::Write(values)), now);
        }
    }

    pub fn advance(&mut self, now: Instant) {
        // A write that is under way may land, so the trial cannot be said to have failed.
        if self.trial.take_if(|trial| trial.until <= now && self.at_work.is_none()).is_some() {
            (self.due_since, self.event) = (Some(now), Some(Event::TrialEnded));
        }
        if self.search.as_mut().is_some_and(|search| search.advance(&mut self.rng, now)) {
            self.due_since.get_or_insert(now);
        }
    }

    pub fn on_port_unfit(&mut self, now: Instant) {
        self.unfit = self.trial.as_ref().map(|trial| trial.values);
        self.trial.iter_mut().for_each(|trial| trial.until = now);
    }

    /// After this, new settings wait no longer for a pause in the traffic.
    fn overdue_at(&self) -> Option<Instant> {
        self.due_since.map(|since| since + self.kept.session.max_delay)
    }

    /// New settings, if there are any and this is the time for them.
    pub fn take_due(&mut self, is_idle: bool, now: Instant) -> Option<Settings> {
        let is_time = self.overdue_at()? <= now || (is_idle && !self.is_in_exchange);
        self.due_since.take_if(|_| is_time).map(|_| self.wanted())
    }

    pub fn is_trying(&self) -> bool {
        self.trial.is_some()
    }

    pub fn is_due(&self) -> bool {
        self.due_since.is_some()
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let search = self.search.as_ref().and_then(SpeedSearch::next_deadline);
        let deadlines = [self.trial.as_ref().map(|trial| trial.until), search, self.overdue_at()];
        deadlines.into_iter().flatten().filter(|&at| at > now).min()
    }
}
