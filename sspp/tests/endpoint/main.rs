//! Two endpoints, with each message handed over by the test.

mod common;
mod group;
mod guards;
mod protocol_example;
