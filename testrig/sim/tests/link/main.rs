//! The daemon's engine and cryptography, end to end on the virtual clock.

mod broadcast;
mod common;
mod compact;
mod cut_through;
mod diagnosis;
mod dial_up;
mod forgery;
mod forwarding;
mod half_duplex;
mod handshake;
mod hostile_line;
mod late_reply;
mod line;
mod mixed;
mod modbus_cases;
mod multi_drop;
mod operator;
mod orders;
mod recovery;
mod release_guard;
mod reload;
mod rotation;
mod sequences;
mod stolen_unit;
mod suite_2;
mod timing;
