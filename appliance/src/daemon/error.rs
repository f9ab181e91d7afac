//! Why the daemon ends.

use std::io;

use sspp::CryptoError;

use crate::config::SetupError;

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Crypto(#[from] CryptoError),
    #[error("a system call failed: {0}")]
    System(#[from] io::Error),
    #[error("the key process has ended")]
    KeyProcessGone,
    #[error("the port process has ended")]
    PortProcessGone,
}
