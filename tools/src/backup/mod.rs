//! `ssppctl backup` and `restore`.

mod archive;
pub mod automatic;
pub mod make;
pub mod restore;
mod secret;
