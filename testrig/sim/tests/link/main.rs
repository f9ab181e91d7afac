//! The daemon's engine and cryptography, end to end on the virtual clock.

mod common;
mod forwarding;
mod handshake;
mod hostile_line;
mod recovery;
mod suite_2;
mod timing;
