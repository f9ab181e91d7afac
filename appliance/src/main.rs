//! The `ssppd` command.

use std::process::ExitCode;

use sspp_appliance::daemon;
use sspp_appliance::version::Build;

fn main() -> ExitCode {
    let build = Build::new(sspp_commit::commit!());
    let outcome = daemon::run(build.parse_arguments(), build);
    log::logger().flush();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ssppd: {error}");
            ExitCode::FAILURE
        }
    }
}
