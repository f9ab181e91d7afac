//! One file for each target.

mod after_auth;
mod before_auth;
mod configs;
mod framers;
mod link_layer;
mod requests;
mod tool_texts;

pub struct Target {
    pub name: &'static str,
    /// Panics if a property fails. Returns whether the parser accepted any of the input.
    pub check: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident: $test_inputs:literal),*) => {
        pub const ALL: &[Target] =
            &[$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*];

        $(#[test]
        fn $name() {
            crate::seeded::run($name::check, &$name::seeds(), $test_inputs);
        })*
    };
}

// With how many mutated seeds `cargo test` tries.
targets!(
    after_auth: 600,
    before_auth: 600,
    configs: 30_000,
    framers: 10_000,
    link_layer: 5000,
    requests: 500,
    tool_texts: 6000
);
