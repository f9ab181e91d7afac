//! A macro, and not a build script, so that a new commit rebuilds only the crate that calls it.

use std::process::Command;

use proc_macro::TokenStream;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/commit.sh");

/// The first line that `commit.sh` prints. Call it only in a `main.rs`.
#[proc_macro]
pub fn commit(_: TokenStream) -> TokenStream {
    let output = Command::new("sh").args([SCRIPT, "--files"]).output().expect("sh runs");
    assert!(output.status.success(), "{SCRIPT}: {}", String::from_utf8_lossy(&output.stderr));
    let output = String::from_utf8_lossy(&output.stdout);
    let mut lines = output.lines();
    let commit = lines.next().unwrap_or_default();
    // This is how cargo learns that the caller depends on them.
    let files = lines.map(|path| format!("const _: &[u8] = include_bytes!({path:?});"));
    format!("{{ {} {commit:?} }}", String::from_iter(files)).parse().expect("it is Rust")
}
