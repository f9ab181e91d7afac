//! `ssppctl tune`.

use sspp_appliance::config::{Config, Origin, text};
use sspp_appliance::port::lower_trigger_levels;

use crate::unit_config::UnitConfig;
use crate::wording::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    unit: UnitConfig,
}

pub fn run(arguments: &Arguments) -> Outcome<()> {
    let path = arguments.unit.path()?;
    // The service runs this as root, so it reads no key.
    let (text, _) = text::read_text(&path).map_err(|it| Origin::file(&path).error(it))?;
    let failures = lower_trigger_levels(&Config::parse(&path, &text)?);
    failures.into_iter().next().map_or(Ok(()), |failure| Err(failure.into()))
}
