//! What the log says of a port that comes and goes.

use log::Level::{self, Error, Info, Warn};

use crate::engine::Side;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum PortNews {
    Lost,
    StillAway,
    Reopened,
    Silent,
}

impl PortNews {
    pub fn describe(self, side: Side) -> (Level, String) {
        let port = format!("the {} port", side.name());
        match self {
            Self::Lost => (Error, format!("lost {port}, and nothing passes until it is back")),
            Self::StillAway => (Warn, format!("still waiting for {port}")),
            Self::Reopened => (Info, format!("reopened {port}")),
            Self::Silent => (
                Error,
                format!(
                    "{port} is silent: it has taken output and returned nothing for a minute or more"
                ),
            ),
        }
    }
}
