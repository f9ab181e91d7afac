//! Backups. Each is a tar archive of a unit's config and keys, encrypted in the age format.

mod file;
mod latest;
mod receipt;
mod snapshot;

pub use file::{MAX_BACKUP_BYTES, is_age_file, store};
pub use latest::LatestBackup;
pub use receipt::Receipt;
pub use snapshot::{Member, Snapshot, name_in_archive, prepared_keys};
