//! Fuzz targets for the project's parsers. Each file in `targets` says what it requires.

#![doc(hidden)]

mod frames;
mod input;
mod rogue;
mod scenario;
mod scratch;
#[cfg(test)]
mod seeded;
pub mod targets;
