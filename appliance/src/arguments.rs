//! The command line of `ssppd`.

use std::path::PathBuf;

use log::LevelFilter;

/// Protects one serial DNP3 or Modbus link with SSPP, between two ports.
#[derive(clap::Parser)]
#[command(name = "ssppd", version)]
pub struct Arguments {
    /// The unit's config, as made by `ssppctl pair` or `ssppctl provision`
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,
    /// The port to the SCADA master or RTU, in place of the config's
    #[arg(long, value_name = "PATH")]
    pub plaintext_port: Option<PathBuf>,
    /// The port to the modem or line, in place of the config's
    #[arg(long, value_name = "PATH")]
    pub ciphertext_port: Option<PathBuf>,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}
