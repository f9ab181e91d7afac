//! The command line of `ssppd`.

use std::path::{Path, PathBuf};

use log::LevelFilter;

use crate::config::{Config, Origin, SetupError};
use crate::control::socket_path;
use crate::engine::Side;

/// Protects one serial DNP3 or Modbus link with SSPP, between two ports.
#[derive(clap::Parser)]
#[command(name = "ssppd", version)]
pub struct Arguments {
    /// The unit's config, as made by `ssppctl pair` or `ssppctl provision`
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,
    /// The port to the SCADA master or RTU, in place of the config's: a path, tcp://HOST:PORT or
    /// rfc2217://HOST:PORT. To listen, use tcp-listen:// or rfc2217-listen://
    #[arg(long, value_name = "PORT")]
    pub plaintext_port: Option<PathBuf>,
    /// The port to the modem or line, in place of the config's, in the same forms
    #[arg(long, value_name = "PORT")]
    pub ciphertext_port: Option<PathBuf>,
    /// How much to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
    /// Where `ssppctl` reaches this daemon [default: beside the config, or in /run/sspp/NAME for
    /// a config in /etc/sspp/NAME]
    #[arg(long, value_name = "PATH")]
    pub control_socket: Option<PathBuf>,
    /// Keep keys and code out of swap. It needs root, or no limit on locked memory
    #[arg(long)]
    pub lock_memory: bool,
}

impl Arguments {
    pub fn control_socket(&self) -> PathBuf {
        self.control_socket.clone().unwrap_or_else(|| socket_path(&self.config))
    }

    /// See [`Config::load_despite_keys`].
    pub fn load_config(&self) -> Result<(Config, String), SetupError> {
        let (config, text) = Config::load_despite_keys(&self.config)?;
        Ok((self.with_ports(config)?, text))
    }

    pub fn parse_without_keys(&self, text: &str) -> Result<Config, SetupError> {
        Config::parse(&self.config, text).and_then(|config| self.with_ports(config))
    }

    fn with_ports(&self, mut config: Config) -> Result<Config, SetupError> {
        for (side, given) in
            Side::BOTH.into_iter().zip([&self.plaintext_port, &self.ciphertext_port])
        {
            let Some(given) = given else { continue };
            let port = match side {
                Side::Plaintext => &mut config.plaintext_port,
                Side::Ciphertext => &mut config.ciphertext_port,
            };
            port.origin = Origin::new(&self.config, None, Some(format!("--{}-port", side.name())));
            config.set_port(side, given, Path::new(""))?;
        }
        Ok(config)
    }
}
