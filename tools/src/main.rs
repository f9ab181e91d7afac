//! The `ssppctl` command.

use sspp_appliance::version::Build;

fn main() -> std::process::ExitCode {
    ssppctl::run(Build::new(sspp_commit::commit!()).parse_arguments())
}
