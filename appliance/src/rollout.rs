//! The order in which a change of settings goes through a line. `ssppctl set` and the simulator both
//! run this. It may be cut short anywhere: what is on trial then lapses, and no site is lost.

use std::time::Duration;

use sspp::{Address, Protection, Suite};

use crate::control::finding::describe_rejection;
use crate::engine::{Change, Edit, Parameter, Stage, Step, Task, Values, Verdict};

/// A trial lasts this long, and then several times what the checks took on this line.
const MIN_TRIAL: Duration = Duration::from_secs(60);
const CHECKS_IN_A_TRIAL: u32 = 8;
/// For a site to find a speed: twice its longest wait, and a few handshakes.
const SEARCH_TIME: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

/// Why a unit gave no verdict, in words.
pub type Silence = String;

/// A running master unit.
pub trait Master {
    fn ask_own(&mut self, task: Task) -> Result<Verdict, Silence>;
    fn ask_site(&mut self, site: Address, change: Change) -> Result<Verdict, Silence>;
    fn pause(&mut self, time: Duration);
    /// Since any fixed moment.
    fn clock(&self) -> Duration;
    /// `None` is the master unit itself.
    fn tell(&mut self, unit: Option<Address>, progress: Progress);
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    Acceptable,
    Unchanged,
    /// It goes back by itself after this long, unless the change is kept.
    Trying(Duration),
    Kept(Values),
    WentBack,
    Missed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The master unit and these sites, which are all that it has.
    Line,
    /// These sites alone.
    Sites,
    /// The master unit alone. The sites only show whether it can still reach them.
    Master,
}

pub struct Rollout<'a> {
    pub master: &'a mut dyn Master,
    /// Its settings at the start.
    pub own: Values,
    pub scope: Scope,
    pub sites: &'a [Address],
    pub is_dry_run: bool,
}

/// The units that lack the change at the end. `None` is the master unit.
pub type Missed = Vec<Option<Address>>;
type Outcome<T = ()> = Result<T, String>;

/// A suite and its tag go together. Neither changes unless it is given, where that can be.
pub fn with_protection(values: Values, (suite, tag_len): (Suite, usize)) -> Values {
    if values.get(Parameter::Suite).or(values.get(Parameter::TagBytes)).is_none() {
        return values;
    }
    let suite = values.get(Parameter::Suite).unwrap_or(suite.wire_number().into());
    let known = u16::try_from(suite).ok().and_then(Suite::from_wire_number);
    let tag_len = known.map_or(tag_len, |suite| Protection::new(suite, tag_len).tag_len());
    [(Parameter::Suite, suite), (Parameter::TagBytes, tag_len as u32)]
        .into_iter()
        .chain(values.iter())
        .collect()
}

/// Every site must be there while the master unit tries one of these.
fn needs_every_site(values: Values) -> bool {
    let shared = [Parameter::LineBaud, Parameter::RtsLeadMs, Parameter::RtsTailMs];
    shared.into_iter().any(|it| values.get(it).is_some())
}

fn seconds(time: Duration) -> u16 {
    time.as_secs().try_into().unwrap_or(u16::MAX)
}

impl Rollout<'_> {
    /// The line's speed goes last, by itself, and only if all else was kept.
    pub fn run(mut self, values: Values) -> Missed {
        let speed = Values::from_iter(values.iter().filter(|&(it, _)| it == Parameter::LineBaud));
        let mut missed = Vec::new();
        for part in [values.without(speed), speed].into_iter().filter(|it| !it.is_empty()) {
            if missed.is_empty() || self.is_dry_run {
                missed.extend(self.roll_out(part, needs_every_site(values)));
            }
        }
        missed.sort();
        missed.dedup();
        missed
    }

    fn send(&mut self, unit: Option<Address>, change: Change) -> Result<Verdict, Silence> {
        match unit {
            Some(site) => self.master.ask_site(site, change),
            None => self.master.ask_own(Task::Change(change)),
        }
    }

    fn ask(
        &mut self,
        unit: Option<Address>,
        step: Step,
        limit: Duration,
        values: Values,
    ) -> Outcome<Stage> {
        self.send(unit, Change { step, limit_s: seconds(limit), values })?
            .map_err(describe_rejection)
    }

    fn probe(&mut self, unit: Option<Address>, values: Values) -> Result<Verdict, Silence> {
        self.send(unit, Change { step: Step::Check, limit_s: 0, values })
    }

    fn note<T>(&mut self, unit: Option<Address>, outcome: Outcome<T>) -> Option<T> {
        outcome.map_err(|why| self.master.tell(unit, Progress::Missed(why))).ok()
    }

    fn check(&mut self, unit: Option<Address>, values: Values) -> Option<(Stage, Duration)> {
        let began_at = self.master.clock();
        let mut verdict = self.probe(unit, values);
        // It may have this suite already, from the other master unit or since our backup was made.
        let may_have_moved = verdict.is_err() && values.protection().is_some() && !self.is_dry_run;
        if unit.filter(|_| may_have_moved).is_some_and(|it| self.allow(it, values, false).is_ok()) {
            verdict = self.probe(unit, values);
        }
        let stage = self.note(unit, verdict.and_then(|it| it.map_err(describe_rejection)))?;
        let progress =
            if stage == Stage::Kept { Progress::Unchanged } else { Progress::Acceptable };
        self.master.tell(unit, progress);
        Some((stage, self.master.clock().saturating_sub(began_at)))
    }

    fn roll_out(&mut self, values: Values, needs_all: bool) -> Missed {
        if self.scope == Scope::Master {
            return if self.change_master_alone(values).is_some() { vec![] } else { vec![None] };
        }
        let own = (self.scope == Scope::Line).then_some(None);
        let all = Vec::from_iter(own.into_iter().chain(self.sites.iter().copied().map(Some)));
        let own_stage = own.map(|own| self.check(own, values).map(|(stage, _)| stage));
        if own_stage == Some(None) {
            return all;
        }
        let checks = self.sites.iter().filter_map(|&it| Some((it, self.check(Some(it), values)?)));
        let (ready, checks): (Vec<_>, Vec<_>) = checks.unzip();
        let mut missed =
            Vec::from_iter(self.sites.iter().filter(|it| !ready.contains(it)).copied().map(Some));
        if self.is_dry_run {
            return missed;
        }
        let changes_own = own_stage.flatten().is_some_and(|stage| stage != Stage::Kept);
        if changes_own && !missed.is_empty() && (needs_all || ready.is_empty()) {
            let why = "nothing was changed, since that needs the sites that were missed";
            self.master.tell(None, Progress::Missed(why.into()));
            return all;
        }
        let check_time: Duration = checks.iter().map(|(_, time)| *time).sum();
        let limit = MIN_TRIAL + check_time * CHECKS_IN_A_TRIAL;
        if values.get(Parameter::LineBaud).is_some() && changes_own {
            return self.change_speed(values, limit, all);
        }
        if changes_own {
            let count = if values.affect_handshakes() { ready.len() } else { 1 };
            let outcome = self.change_own(values, limit, &ready, count);
            if self.note(None, outcome).is_none() {
                return all;
            }
        }
        for (site, (stage, check_time)) in ready.into_iter().zip(checks) {
            let limit = MIN_TRIAL + check_time * CHECKS_IN_A_TRIAL;
            let outcome = self.change_site(site, stage, values, limit);
            missed.extend(self.note(Some(site), outcome).is_none().then_some(Some(site)));
        }
        missed
    }

    fn begin_trial(
        &mut self,
        unit: Option<Address>,
        values: Values,
        limit: Duration,
    ) -> Outcome<Stage> {
        let stage = self.ask(unit, Step::Try, limit, values)?;
        if stage != Stage::Kept {
            self.master.tell(unit, Progress::Trying(Duration::from_secs(seconds(limit).into())));
        }
        Ok(stage)
    }

    /// Until the unit says, under these values, that it has them.
    fn await_trial(
        &mut self,
        unit: Option<Address>,
        values: Values,
        patience: Duration,
    ) -> Outcome {
        let gives_up_at = self.master.clock() + patience;
        loop {
            let why = match self.probe(unit, values) {
                Ok(Ok(Stage::OnTrial | Stage::Kept)) => return Ok(()),
                Ok(Ok(Stage::Acceptable)) => {
                    return Err("it has gone back to its old settings".into());
                }
                Ok(Err(rejection)) => return Err(describe_rejection(rejection)),
                Ok(Ok(Stage::Staged)) => {
                    // It hears us at its other speed, so no silence will turn it.
                    if unit.and(values.get(Parameter::LineBaud)).is_some() {
                        self.ask(unit, Step::Try, Duration::ZERO, values).ok();
                    }
                    "it has not begun its trial".into()
                }
                Err(silence) => format!("the new settings do not work: {silence}"),
            };
            if self.master.clock() >= gives_up_at {
                return Err(why);
            }
            self.master.pause(PAUSE);
        }
    }

    fn keep(&mut self, unit: Option<Address>, values: Values) -> Outcome {
        match self.ask(unit, Step::Keep, Duration::ZERO, values)? {
            Stage::Kept => Ok(()),
            _ => Err("it has gone back to its old settings".into()),
        }
    }

    /// Any suite that the sites had still works, so that needs no answer from one.
    fn change_master_alone(&mut self, values: Values) -> Option<()> {
        if self.check(None, values)?.0 == Stage::Kept || self.is_dry_run {
            return Some(());
        }
        let outcome =
            self.change_own(values, MIN_TRIAL, self.sites, values.affect_handshakes().into());
        self.note(None, outcome)
    }

    /// So many of these sites must answer under the new settings.
    fn change_own(
        &mut self,
        values: Values,
        limit: Duration,
        sites: &[Address],
        count: usize,
    ) -> Outcome {
        self.begin_trial(None, values, limit)?;
        let outcome = self.await_trial(None, values, limit).and_then(|()| {
            let heard = sites.iter().filter(|&&site| self.probe(Some(site), values).is_ok());
            let is_proved = heard.take(count).count() == count;
            is_proved.then_some(()).ok_or("a site did not answer under the new settings".into())
        });
        self.end_own_trial(values, outcome)
    }

    fn end_own_trial(&mut self, values: Values, outcome: Outcome) -> Outcome {
        let outcome = outcome.and_then(|()| self.keep(None, values));
        match outcome {
            Ok(()) => self.master.tell(None, Progress::Kept(values)),
            Err(_) => drop(self.ask(None, Step::Try, Duration::ZERO, values)),
        }
        outcome
    }

    fn allow(&mut self, site: Address, values: Values, is_certain: bool) -> Outcome {
        if values.protection().is_some() {
            let verdict =
                self.master.ask_own(Task::Edit(Edit::Allow { site, values, is_certain }))?;
            verdict.map_err(|it| format!("at the master unit, {}", describe_rejection(it)))?;
        }
        Ok(())
    }

    /// The master unit's config has both suites for as long as the site may have either.
    fn change_site(
        &mut self,
        site: Address,
        stage: Stage,
        values: Values,
        limit: Duration,
    ) -> Outcome {
        if stage != Stage::Kept {
            self.allow(site, values, false)?;
            self.begin_trial(Some(site), values, limit)?;
            self.await_trial(Some(site), values, limit)?;
            self.keep(Some(site), values)?;
            self.master.tell(Some(site), Progress::Kept(values));
        }
        self.allow(site, values, true)
    }

    /// The sites end with the speed that the master unit has kept, unaided if need be.
    fn change_speed(&mut self, values: Values, limit: Duration, all: Missed) -> Missed {
        let outcome = self.try_speed(values, limit);
        if self.note(None, outcome).is_some() {
            return self.settle_speed(values, &Progress::Kept(values));
        }
        let old = Values::from_iter(self.own.iter().filter(|&(it, _)| it == Parameter::LineBaud));
        // An unanswered request to keep it may have been carried out.
        if self.probe(None, old) == Ok(Ok(Stage::Kept)) {
            self.settle_speed(old, &Progress::WentBack);
        }
        all
    }

    fn try_speed(&mut self, values: Values, limit: Duration) -> Outcome {
        // The master unit's trial must be over before any site takes its speed for the final one.
        let limit = (limit + SEARCH_TIME).min(Duration::from_secs((u16::MAX / 3).into()));
        let staged_by = self.master.clock() + limit;
        self.at_each_site(|this, site| this.begin_trial(site, values, limit * 3).map(drop))?;
        if self.master.clock() >= staged_by {
            return Err("the sites took too long to prepare".into());
        }
        self.begin_trial(None, values, limit)?;
        let outcome = self.await_trial(None, values, limit).and_then(|()| {
            self.at_each_site(|this, site| this.await_trial(site, values, SEARCH_TIME))
        });
        self.end_own_trial(values, outcome)
    }

    fn at_each_site(&mut self, work: impl Fn(&mut Self, Option<Address>) -> Outcome) -> Outcome {
        for &site in self.sites {
            let outcome = work(self, Some(site));
            self.note(Some(site), outcome)
                .ok_or("a site was lost, so the line goes back to its old speed")?;
        }
        Ok(())
    }

    fn settle_speed(&mut self, speed: Values, progress: &Progress) -> Missed {
        let mut missed = Vec::new();
        for site in self.sites.iter().copied().map(Some) {
            match self.await_trial(site, speed, SEARCH_TIME).and_then(|()| self.keep(site, speed)) {
                Ok(()) => self.master.tell(site, progress.clone()),
                Err(why) => {
                    let why = format!("{why}. It settles on the master unit's speed by itself");
                    self.master.tell(site, Progress::Missed(why));
                    missed.push(site);
                }
            }
        }
        missed
    }
}
