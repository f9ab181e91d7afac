//! What the port process needs in order to connect. A listener is made before it is confined.

use std::path::{Path, PathBuf};

use crate::config::{Config, folder_of};
use crate::engine::Side;

const RESOLVER_FILES: [&str; 5] =
    ["/etc/gai.conf", "/etc/host.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf"];

#[derive(Default)]
pub(in crate::daemon) struct Network {
    pub(super) connects: bool,
    /// Empty unless a host is given by name.
    pub(super) resolver_paths: Vec<PathBuf>,
}

impl Network {
    pub fn of(config: &Config) -> Self {
        let ports = Side::BOTH.into_iter().filter_map(|side| config.port(side).tcp.as_ref());
        let servers: Vec<_> = ports.filter(|port| !port.listens).collect();
        let has_name = servers.iter().any(|server| server.address().is_none());
        let keys: Vec<_> = config.keys.iter().flat_map(|file| file.path.canonicalize()).collect();
        // These files get replaced, so a rule for one itself would not last. It must do where the
        // folder holds a key.
        let widen = |file: PathBuf| match folder_of(&file) {
            folder if keys.iter().any(|key| key.starts_with(folder)) => file,
            folder => folder.to_owned(),
        };
        let files = RESOLVER_FILES.into_iter().filter(|_| has_name);
        let resolver_paths = files.flat_map(|file| Path::new(file).canonicalize()).map(widen);
        Self { connects: !servers.is_empty(), resolver_paths: resolver_paths.collect() }
    }
}
