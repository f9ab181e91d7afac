//! Fuzz targets for the project's parsers. `docs/evidence.md` says what each asserts.

#![doc(hidden)]

mod frames;
mod input;
mod rogue;
mod scene;
mod scratch;
#[cfg(test)]
mod seeded;
pub mod targets;
