//! The flag that says which unit a command is about.

use std::path::PathBuf;

use clap::error::ErrorKind;
use sspp_appliance::config::{CONFIG_FILE_NAME, INSTALLED_FOLDER, Problem};

#[derive(Clone, clap::Args)]
pub struct UnitConfig {
    /// The unit's config [default: that of the only line installed in /etc/sspp]
    #[arg(long, value_name = "FILE", conflicts_with = "line")]
    config: Option<PathBuf>,
    /// An installed line: short for --config /etc/sspp/NAME/ssppd.toml
    #[arg(long, value_name = "NAME")]
    line: Option<String>,
}

fn of_line(name: impl AsRef<std::path::Path>) -> PathBuf {
    PathBuf::from(INSTALLED_FOLDER).join(name).join(CONFIG_FILE_NAME)
}

impl UnitConfig {
    pub fn at(config: PathBuf) -> Self {
        Self { config: Some(config), line: None }
    }

    pub fn path(&self) -> Result<PathBuf, clap::Error> {
        if let Some(path) = self.config.clone().or(self.line.as_ref().map(of_line)) {
            return Ok(path);
        }
        let entries = std::fs::read_dir(INSTALLED_FOLDER).into_iter().flatten().flatten();
        let mut lines: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        lines.retain(|name| of_line(name).exists());
        lines.sort();
        let names: Vec<_> = lines.iter().map(|name| name.to_string_lossy()).collect();
        let problem = match lines.as_slice() {
            [only] => return Ok(of_line(only)),
            [] => Problem::new(
                format!("no line is installed in {INSTALLED_FOLDER}"),
                "give --config FILE",
            ),
            _ => Problem::new(
                "several lines are installed",
                format!("give --line with one of {}", names.join(", ")),
            ),
        };
        Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, format!("{problem}\n")))
    }
}
