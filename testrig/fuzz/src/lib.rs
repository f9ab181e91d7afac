//! Fuzz targets for the project's parsers. `docs/fuzzing.md` says what each asserts.

#![doc(hidden)]

mod frames;
mod input;
mod rogue;
mod scenario;
mod scratch;
#[cfg(test)]
mod seeded;
pub mod targets;
