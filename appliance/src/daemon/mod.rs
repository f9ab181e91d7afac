//! The event loop: one thread, two ports, one place to sleep. What can block has another thread.

mod admission;
mod attachment;
mod audit;
mod change_log;
mod changes;
mod confine;
mod connector;
mod dialer;
mod error;
mod ipc;
mod keyholder;
mod logger;
mod mailbox;
mod monitors;
mod operator;
mod poller;
mod port_process;
mod recovery;
mod report;
mod server;
mod settings;
mod silence;
mod stall;
mod supervisor;
mod system;
mod wording;
mod writer;

use log::{info, warn};
use rustix::event::epoll::EventFlags;
use sspp::{Instant, Suite};

use crate::arguments::Arguments;
use crate::config::printable;
use crate::control::finding::describe_rejection;
use crate::control::mark_running;
use crate::control::status::site_name;
use crate::engine::{Engine, Event, Side};
use crate::version::Build;
use attachment::Attachment;
pub use error::DaemonError;
pub use keyholder::answer_key_requests;
use keyholder::{Loaded, Response};
use mailbox::{Mailbox, Message};
use operator::Operator;
use poller::Poller;
use port_process::PortProcess;
use recovery::PortWatch;
use report::{Detail, Reporter};
use stall::StallWatch;
use supervisor::Supervisor;
pub use system::SystemRandom;
use wording::Notice;

const READ_BUFFER_LEN: usize = 4096;

#[derive(PartialEq, Eq)]
enum Next {
    Continue,
    Stop,
}

struct Daemon {
    engine: Engine,
    attachments: [Attachment; 2],
    port_process: PortProcess,
    poller: Poller,
    stall_watch: StallWatch,
    port_watch: PortWatch,
    reporter: Reporter,
    mailbox: Mailbox,
    operator: Operator,
    supervisor: Supervisor,
}

/// Forwards until a signal says to stop. After an error no more frames are sent.
pub fn run(arguments: Arguments, build: Build) -> Result<(), DaemonError> {
    system::forbid_core_dumps()?;
    // Its settings and providers cannot be read later.
    openssl::init();
    let keyholder = keyholder::start(&arguments)?;
    let (port_process, mut keyholder) = PortProcess::fork(&arguments, keyholder)?;
    // After the forks, so that it ends with this process. The key process explains a bad path.
    let _running = mark_running(&arguments.config);
    let (mailbox, sender) = Mailbox::new()?;
    logger::start_logging(arguments.log_level);
    if let Some(Err(error)) = arguments.lock_memory.then(system::lock_memory) {
        warn!("memory is not locked: {error}");
    }
    let (Loaded { config, config_text, keys, .. }, backup) = keyholder.first_load(&arguments)?;
    // Before the signals are caught, so that they end this wait.
    system::wait_for_entropy()?;
    let stop = system::stop_signal()?;
    let poller = Poller::new(&stop, mailbox.wakeup())?;
    port_process.start(&config_text)?;
    system::log_boot();

    if config.settings.session.suite == Suite::DangerUnkeyed {
        warn!("suite 3-unkeyed stops no attacker: anyone on the line can forge a command");
    }
    let socket = arguments.control_socket();
    // Carry traffic even without a control socket.
    let listener = server::bind(&socket).inspect_err(|error| {
        let socket = printable(&socket.display().to_string());
        warn!("ssppctl cannot reach this daemon: cannot listen at {socket}: {error}");
    });
    let (supervisor, is_listening) = (Supervisor::from_environment(), listener.is_ok());
    confine::line_process(&config).iter().for_each(|warning| warn!("{warning}"));
    let attach = |side| Attachment::open(&config, side, &port_process, &poller, sender.clone());
    let attachments = [attach(Side::Plaintext)?, attach(Side::Ciphertext)?];
    listener.into_iter().try_for_each(|listener| server::start(listener, sender.clone(), build))?;
    let key_jobs = keyholder.follow(arguments, move |it| sender.post(Message::Keys(it)))?;
    let mut daemon = Daemon {
        engine: Engine::new(&config.settings, keys, Box::new(SystemRandom))?,
        stall_watch: StallWatch::new(config.settings.session.max_delay)?,
        port_watch: PortWatch::new(system::now()),
        attachments,
        port_process,
        poller,
        reporter: Reporter::default(),
        mailbox,
        operator: Operator::new(config, key_jobs),
        supervisor,
    };
    daemon.engine.build = build;
    daemon.follow_settings(system::now());
    daemon.operator.note_backup(backup, &mut daemon.reporter, system::now());
    daemon.supervisor.note_ready();
    info!("ready: {}", daemon.operator.config().settings);
    let outcome = daemon.forward().inspect_err(|_| {
        daemon.engine.abort(system::now());
        daemon.write_last_output();
    });
    daemon.reporter.flush();
    if is_listening && outcome.is_ok() {
        // The ports must not stay open while a disk is slow.
        drop((daemon.attachments, daemon.port_process));
        keyholder.remove_control_socket();
    }
    outcome.inspect(|()| info!("stopped"))
}

impl Daemon {
    fn forward(&mut self) -> Result<(), DaemonError> {
        let mut buffer = [0; READ_BUFFER_LEN];
        loop {
            let began_at = system::now();
            // Input first: a timer must not find silence on a port that has bytes waiting.
            self.read_ports(&mut buffer)?;
            self.connect_ports()?;
            if !self.has_needed_ports() {
                match self.await_ports(&mut buffer)? {
                    Next::Continue => continue,
                    Next::Stop => return Ok(()),
                }
            }
            self.retry_plaintext_port()?;
            self.note_lost_ports();
            let now = system::now();
            self.engine.advance(now)?;
            self.follow_settings(now);
            // A turn can wait on the key process.
            if self.stall_watch.has_overrun(began_at) {
                self.engine.discard_traffic();
                self.forget_stale_input();
            }
            self.write_ports();
            self.do_housekeeping(now);
            self.reopen_silent_ports(now)?;
            if self.has_needed_ports() && self.wait(now)? == Next::Stop {
                self.engine.close(system::now())?;
                self.write_last_output();
                return Ok(());
            }
        }
    }

    fn has_needed_ports(&self) -> bool {
        self.attachments
            .iter()
            .all(|it| it.port.is_some() || !self.operator.config().needs(it.side))
    }

    fn read_ports(&mut self, buffer: &mut [u8]) -> Result<(), DaemonError> {
        for attachment in &mut self.attachments {
            let (side, reporter) = (attachment.side, &mut self.reporter);
            if attachment.worth_reading && !self.engine.holds_input(side) {
                if let octets @ [_, ..] = attachment.read(buffer, reporter) {
                    self.engine.receive(side, octets, system::now())?;
                }
            }
            let is_writing = attachment.writing_since().is_some();
            let settings = &self.operator.config().settings;
            if is_writing || !settings.watches_inputs(side) {
                continue;
            }
            if let Some(inputs) = attachment.attempt(reporter, |port| port.inputs()) {
                // A device that holds our output back is alive, and a reopening would discard it.
                if settings.wiring(side).has_flow_control && !inputs.cts {
                    attachment.silence.note_input();
                }
                self.engine.set_inputs(side, inputs);
            }
        }
        Ok(())
    }

    /// Stops at a port that fails.
    fn write_ports(&mut self) {
        let Self { attachments, engine, operator, reporter, stall_watch, .. } = self;
        for attachment in attachments {
            let side = attachment.side;
            let may_be_absent = attachment.connector.is_some() || !operator.config().needs(side);
            if attachment.port.is_none() && may_be_absent {
                // As on a cable with nothing at its end.
                attachment.has_discarded |= !engine.output(side).is_empty();
                engine.on_written(side, system::now());
                continue;
            }
            let is_stuck = attachment.writing_since().is_some_and(|at| stall_watch.has_overrun(at));
            if is_stuck && !engine.output(side).is_empty() {
                engine.discard_traffic();
                reporter.report(Notice::PortFull(side), system::now());
            }
            // Only a restart frees a port whose driver has hung. To wait stops the watchdog's feed.
            let has_hung = attachment.writing_since().is_some_and(|at| stall_watch.has_hung(at));
            if has_hung {
                warn!("a write to the {} port has not returned: waiting for it", side.name());
            }
            attachment.finish_write(has_hung, reporter);
            if attachment.writing_since().is_some() {
                continue;
            }
            let (outputs, octets) = (engine.outputs(side), engine.output(side));
            if attachment.attempt(reporter, |port| port.set_outputs(outputs)).is_none() {
                return;
            }
            if !octets.is_empty() {
                let Some(now) = attachment.write(octets, reporter) else { return };
                engine.on_written(side, now);
            }
        }
    }

    /// There is no later turn to take what a busy port leaves.
    fn write_last_output(&mut self) {
        for _ in 0..2 {
            self.write_ports();
            self.attachments.iter_mut().for_each(|it| it.finish_write(true, &mut self.reporter));
        }
    }

    /// All that a turn does besides moving octets.
    fn do_housekeeping(&mut self, now: Instant) {
        self.operator.pass_on_results(&mut self.engine);
        let [plaintext, _] = &mut self.attachments;
        if std::mem::take(&mut plaintext.has_discarded) {
            self.engine.on_octets_discarded(now);
        }
        while let Some(event) = self.engine.poll_event() {
            self.handle_event(event, now);
        }
        self.operator.check_keys(&self.engine, &mut self.reporter, now);
        self.operator.check_backup(now);
        self.reporter.handle_timeout(now);
        self.supervisor.feed_watchdog(now);
    }

    fn handle_event(&mut self, event: Event, now: Instant) {
        for attachment in &mut self.attachments {
            if event == Event::KeyedTooLong(attachment.side) {
                attachment.attempt(&mut self.reporter, |port| port.discard_output());
            }
        }
        self.operator.show_event(event);
        self.reporter.report_in_detail(Notice::Engine(event), self.detail_of(event), now);
    }

    fn read_mailbox(&mut self) -> Result<(), DaemonError> {
        let Self { engine, reporter, operator, .. } = self;
        for message in self.mailbox.take_messages() {
            let now = system::now();
            match message {
                Message::Question(question, client) => {
                    let ports = self.attachments.each_ref().map(Attachment::status);
                    operator.answer((question, client), ports, engine, reporter, now);
                }
                Message::Hangup => operator.reload(None),
                Message::Keys(Response::Key(outcome, problem)) => {
                    if let Some(problem) = &problem {
                        reporter.report_with(Notice::KeyFileUnwritten, problem, now);
                    }
                    operator.key_file_problem = problem;
                    engine.on_key_outcome(outcome, now);
                }
                Message::Keys(Response::Load(outcome)) => {
                    operator.finish_reload(*outcome, engine, reporter, now)
                }
                Message::Keys(Response::Edited(outcome)) => {
                    let outcome = outcome.map_err(|(rejection, detail)| {
                        let detail = detail.unwrap_or_else(|| describe_rejection(rejection));
                        reporter.report_with(Notice::ChangeRefused, detail, now);
                        rejection
                    });
                    engine.on_edited(outcome, now);
                }
                Message::Keys(Response::Backup(it)) => operator.note_backup(it, reporter, now),
                Message::Keys(Response::BackupRefreshed) => operator.finish_backup_refresh(),
                Message::Keys(Response::Gone) => return Err(DaemonError::KeyProcessGone),
            }
        }
        engine.set_monitored(!operator.monitors.is_empty());
        self.follow_settings(system::now());
        Ok(())
    }

    fn detail_of(&self, event: Event) -> Detail {
        if matches!(event, Event::Junk | Event::Oversize) {
            return Detail::Text(format!("{} bytes so far", self.engine.junk_octets()));
        }
        let settings = &self.operator.config().settings;
        let site = event.peer().and_then(|peer| settings.peer(peer)).and_then(|peer| match event {
            Event::Protocol(sspp::Event::Alarm(_)) => Some(site_name(peer, settings)),
            _ => peer.site.clone(),
        });
        site.map_or(Detail::None, Detail::Site)
    }

    /// Sleeps until there is something to do.
    fn wait(&mut self, advanced_at: Instant) -> Result<Next, DaemonError> {
        let deadlines = [self.engine.next_deadline(advanced_at), self.next_silence_deadline()];
        let deadline = deadlines.into_iter().flatten().chain(self.next_retry_deadline()).min();
        let defers_reads =
            Side::BOTH.map(|side| self.engine.defers_reads(side) || self.engine.holds_input(side));
        if self.poll_ports(deadline, defers_reads)? == Next::Stop {
            return Ok(Next::Stop);
        }
        if self.stall_watch.was_stalled(deadline) {
            self.forget_stale_input();
        }
        Ok(Next::Continue)
    }

    /// Messages on the line carry their own age, but frames do not.
    fn forget_stale_input(&mut self) {
        let [plaintext, _] = &mut self.attachments;
        plaintext.discard_input(&mut self.reporter);
        self.reporter.report(Notice::Stalled, system::now());
    }

    /// Input at a resting port does not end the wait. A port that has hung up is closed.
    fn poll_ports(
        &mut self,
        deadline: Option<Instant>,
        defers_reads: [bool; 2],
    ) -> Result<Next, DaemonError> {
        let deadlines = [deadline, self.reporter.next_deadline(), self.supervisor.next_deadline()];
        let deadlines = deadlines.into_iter().chain([self.next_connector_deadline()]);
        let deadline = deadlines.flatten().fold(self.operator.next_deadline(), Ord::min);
        for (attachment, defers_reads) in self.attachments.iter_mut().zip(defers_reads) {
            attachment.set_wakes_on_input(!defers_reads)?;
        }
        let [plaintext, ciphertext, stop, wakeup, connectors @ .., _] =
            self.poller.wait(deadline)?;
        if !stop.is_empty() {
            return Ok(Next::Stop);
        }
        let outcomes = [plaintext, ciphertext].into_iter().zip(defers_reads);
        for (attachment, (events, defers_reads)) in self.attachments.iter_mut().zip(outcomes) {
            if events.intersects(EventFlags::HUP | EventFlags::ERR) {
                attachment.attempt(&mut self.reporter, |port| port.on_hang_up());
            }
            attachment.worth_reading = !events.is_empty() || defers_reads;
        }
        for (attachment, events) in self.attachments.iter_mut().zip(connectors) {
            attachment.connector.iter_mut().for_each(|it| it.has_news |= !events.is_empty());
        }
        if !wakeup.is_empty() {
            self.read_mailbox()?;
        }
        Ok(Next::Continue)
    }
}
