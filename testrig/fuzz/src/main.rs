//! Runs the target that `SSPP_FUZZ_TARGET` names under libFuzzer, which owns the command line.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use sspp_fuzz::targets::{ALL, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("SSPP_FUZZ_TARGET").unwrap_or_default();
    ALL.iter().find(|target| target.name == name).expect("SSPP_FUZZ_TARGET names a target")
});

fn write_seeds() {
    let Some(folder) = env::var_os("SSPP_FUZZ_SEEDS_TO") else { return };
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).expect("it is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.check)(input);
});
