//! The `ssppctl` command.

fn main() -> std::process::ExitCode {
    ssppctl::run()
}
