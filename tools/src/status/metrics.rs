//! Status for Prometheus. `docs/status.md` lists the metrics.

use std::collections::{BTreeMap, HashMap};

use prometheus::proto::MetricFamily;
use prometheus::{Gauge, IntCounter, Opts, Registry, Result, TextEncoder};
use sspp::Alarm;
use sspp_appliance::control::finding::Finding;
use sspp_appliance::control::status::{
    AddressStatus, BackupState, BackupStatus, ClearStatus, RedundancyStatus, SiteStatus, Status,
};
use sspp_appliance::engine::Role;

type Labels<'a> = &'a [(&'a str, &'a str)];

struct Metrics(Registry);

fn options(name: &str, help: &str, labels: Labels) -> Opts {
    let labels = labels.iter().map(|&(name, value)| (name.into(), value.into()));
    Opts::new(format!("sspp_{name}"), help).const_labels(labels.collect())
}

impl Metrics {
    /// An unknown value is left out.
    fn gauge(&self, name: &str, help: &str, labels: Labels, value: Option<u64>) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        let gauge = Gauge::with_opts(options(name, help, labels))?;
        gauge.set(value as f64);
        self.0.register(Box::new(gauge))
    }

    /// Each has its name, its help and its value.
    fn counters(&self, labels: Labels, counters: &[(&str, &str, u64)]) -> Result<()> {
        counters.iter().try_for_each(|&(name, help, value)| {
            let counter = IntCounter::with_opts(options(&format!("{name}_total"), help, labels))?;
            counter.inc_by(value);
            self.0.register(Box::new(counter))
        })
    }

    fn problem(
        &self,
        name: &str,
        help: &str,
        labels: Labels,
        problem: &Option<Finding>,
    ) -> Result<()> {
        let Some(Finding { code, .. }) = problem else { return Ok(()) };
        self.gauge(name, help, &[labels, &[("code", code)]].concat(), Some(1))
    }

    fn add_unit(&self, status: &Status) -> Result<()> {
        let Status { version, role, protocol, suite, counters: counts, .. } = status;
        let about =
            [("version", version), ("role", role), ("protocol", protocol), ("suite", suite)];
        let about = about.map(|(name, value)| (name, value.as_str()));
        self.gauge("info", "The unit's release and main settings, as labels.", &about, Some(1))?;
        self.gauge("uptime_seconds", "Seconds since ssppd started.", &[], Some(status.uptime_s))?;
        let is_refused = Some(status.reload_refusal.is_some().into());
        self.gauge("reload_refused", "1 if the last reload was refused.", &[], is_refused)?;
        status.backup.iter().try_for_each(|backup| self.add_backup(backup))?;
        if let Some(RedundancyStatus { role, is_active, .. }) = &status.redundancy {
            let (labels, value) = ([("redundancy", role.as_str())], Some((*is_active).into()));
            self.gauge("active", "1 while this one of two master units polls.", &labels, value)?;
        }
        self.problem("problem", "The first thing that is wrong.", &[], &status.problem)?;
        let counters = [
            ("frames_from_device", "Frames in at the plaintext port.", counts.frames_from_device),
            ("frames_to_device", "Frames out of the plaintext port.", counts.frames_to_device),
            ("frames_dropped", "Whole frames that were not passed on.", counts.frames_dropped),
            (
                "messages_refused",
                "Messages from the line that were refused.",
                counts.messages_refused,
            ),
            ("messages_lost", "Messages of a stream that the line lost.", status.messages_lost),
            (
                "device_noise_bytes",
                "Bytes from the device that did not form a frame.",
                counts.device_noise_bytes,
            ),
            (
                "line_noise_bytes",
                "Bytes from the line that did not form a message.",
                counts.line_noise_bytes,
            ),
        ];
        self.counters(&[], &counters)
    }

    fn add_backup(&self, &BackupStatus { state, made_at_s, .. }: &BackupStatus) -> Result<()> {
        let is = |wanted| Some((state == wanted).into());
        for (name, help, value) in [
            ("backup_missing", "1 if no backup has been made.", is(BackupState::None)),
            ("backup_stale", "1 if the last backup lacks a change.", is(BackupState::Stale)),
            ("backup_failing", "1 if the automatic backup fails.", is(BackupState::Failing)),
            ("backup_timestamp_seconds", "When the last backup was made.", made_at_s),
        ] {
            self.gauge(name, help, &[], value)?;
        }
        Ok(())
    }

    fn add_site(&self, site: &SiteStatus) -> Result<()> {
        let unit = site.unit.to_string();
        let labels = [("site", site.site.as_str()), ("unit", &unit)];
        self.problem("site_problem", "What is wrong with the site.", &labels, &site.problem)?;
        for (name, help, value) in [
            ("site_session", "1 if the site has a working session.", Some(site.has_session.into())),
            (
                "site_last_exchange_age_seconds",
                "Seconds since the site's last good frame.",
                site.last_exchange_age_s,
            ),
            ("site_key_age_seconds", "The age of the site's key.", site.key_age_s),
            (
                "site_key_overdue",
                "1 if the site's key is too old.",
                Some(site.key_is_overdue.into()),
            ),
        ] {
            self.gauge(name, help, &labels, value)?;
        }
        let counters = [
            ("site_frames_to", "Frames from the device for the site.", site.frames_to),
            ("site_frames_from", "Good frames from the site.", site.frames_from),
            ("site_bytes_saved", "Bytes that compact-delta left out, both ways.", site.bytes_saved),
            ("site_sessions_opened", "Handshakes with the site.", site.sessions_opened),
            (
                "site_messages_refused",
                "Refused messages that named the site as their sender.",
                site.messages_refused,
            ),
        ];
        self.counters(&labels, &counters)
    }

    /// Every kind is there from the start, so that its first alarm shows as an increase.
    fn add_alarms(&self, site: &SiteStatus) -> Result<()> {
        let unit = site.unit.to_string();
        Alarm::ALL.map(Alarm::name).into_iter().try_for_each(|code| {
            let labels = [("site", site.site.as_str()), ("unit", &unit), ("code", code)];
            let alarm = site.alarms.iter().find(|alarm| alarm.code == code);
            let (count, warns) = alarm.map_or((0, 0), |it| (it.count, it.is_warning.into()));
            self.gauge(
                "site_alarm_warning",
                "1 after what may be an attack.",
                &labels,
                Some(warns),
            )?;
            let counters = [("site_alarms", "Alarms that the site has reported.", count)];
            self.counters(&labels, &counters)
        })
    }

    fn add_clear_drop(&self, drop: &ClearStatus) -> Result<()> {
        let labels = [("site", drop.site.as_str()), ("addresses", &drop.scada_addresses)];
        self.gauge("clear_unprotected", "1 for each drop that has no unit.", &labels, Some(1))?;
        self.problem("clear_problem", "What is wrong with the drop.", &labels, &drop.problem)?;
        let age_s = drop.last_exchange_age_s;
        self.gauge(
            "clear_last_exchange_age_seconds",
            "Seconds since the clear drop's last reply.",
            &labels,
            age_s,
        )?;
        let counters = [
            ("clear_frames_to", "Frames from the master to the clear drop.", drop.frames_to),
            (
                "clear_frames_from",
                "Frames from the clear drop that were passed on.",
                drop.frames_from,
            ),
            (
                "clear_frames_dropped",
                "Dropped frames to or from the clear drop.",
                drop.frames_dropped,
            ),
        ];
        self.counters(&labels, &counters)
    }

    fn add_address(&self, status: &AddressStatus) -> Result<()> {
        let address = status.address.to_string();
        let labels = [("address", address.as_str())];
        self.problem(
            "address_problem",
            "What is wrong with the polls for this SCADA address.",
            &labels,
            &status.problem,
        )?;
        let counters = [
            ("address_requests", "Frames from the master to this SCADA address.", status.requests),
            (
                "address_replies",
                "Frames from this SCADA address that were passed on.",
                status.replies,
            ),
            (
                "address_frames_dropped",
                "Dropped frames to or from this SCADA address.",
                status.frames_dropped,
            ),
        ];
        self.counters(&labels, &counters)
    }
}

fn gather(line: &str, status: Option<&Status>) -> Result<Vec<MetricFamily>> {
    let metrics =
        Metrics(Registry::new_custom(None, Some(HashMap::from([("line".into(), line.into())])))?);
    metrics.gauge("up", "1 if ssppd answered.", &[], Some(status.is_some().into()))?;
    if let Some(status) = status {
        metrics.add_unit(status)?;
        status.sites.iter().try_for_each(|site| metrics.add_site(site))?;
        let mut field_units = status.sites.iter().filter(|_| status.role == Role::Master.name());
        field_units.try_for_each(|site| metrics.add_alarms(site))?;
        status.clear_drops.iter().try_for_each(|drop| metrics.add_clear_drop(drop))?;
        status.addresses.iter().try_for_each(|address| metrics.add_address(address))?;
    }
    Ok(metrics.0.gather())
}

/// A line with no status is one whose daemon could not be reached.
pub fn render<'a>(
    lines: impl IntoIterator<Item = (&'a str, Option<&'a Status>)>,
) -> Result<String> {
    // The format wants all of a metric's samples together.
    let mut families = BTreeMap::<String, MetricFamily>::new();
    for (line, status) in lines {
        for mut family in gather(line, status)? {
            let samples = family.take_metric();
            families.entry(family.name().into()).or_insert(family).mut_metric().extend(samples);
        }
    }
    let families = Vec::from_iter(families.into_values());
    Ok(TextEncoder::new().encode_to_string(&families)?.trim_end().into())
}
