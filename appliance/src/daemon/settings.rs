//! What the event loop does when the engine has new settings.

use sspp::Instant;

use super::Daemon;
use super::wording::Notice;
use crate::engine::Values;
use crate::port::Spec;

impl Daemon {
    /// Call before the engine's output is written.
    pub(super) fn follow_settings(&mut self, now: Instant) {
        let Some(old) = self.operator.follow_settings(&self.engine) else { return };
        let config = self.operator.config();
        let (old, new) = (Values::of(&old), Values::of(&config.settings));
        if old != new {
            let detail = format!("{}, in place of {}", new.without(old), old.without(new));
            self.reporter.report_with(Notice::Retuned, detail, now);
        }
        self.stall_watch.set_limit(config.settings.session.max_delay);
        for attachment in &mut self.attachments {
            let spec = Spec::new(config, attachment.side);
            if let Err(error) = attachment.set_spec(spec, &mut self.reporter) {
                self.reporter.report_with(Notice::PortUnfit(attachment.side), error, now);
                self.engine.on_port_unfit(now);
            }
        }
    }
}
