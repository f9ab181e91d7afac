//! Writes the manual pages and shell completions of both commands, laid out as in `/usr/share`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory, Parser};
use clap_complete::Shell;
use clap_mangen::Man;

const SEE_ALSO: &str = ".SH \"SEE ALSO\"\n\
    \\fBssppd\\fR(8), \\fBssppctl\\fR(1), and the manual in \\fI/usr/share/doc/sspp\\fR\n";

#[derive(Parser)]
struct Arguments {
    /// The folder that stands for /usr/share
    share: PathBuf,
    /// For the foot of each page
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: String,
}

fn create(folder: &Path, name: &str) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    File::create(folder.join(name))
}

/// One page for the command, and one for each command under it.
fn write_pages(command: &Command, section: &str, arguments: &Arguments) -> io::Result<()> {
    let page = Man::new(command.clone())
        .section(section)
        .date(&arguments.date)
        .source(concat!("sspp ", env!("CARGO_PKG_VERSION")))
        .manual("SSPP manual");
    let folder = arguments.share.join(format!("man/man{section}"));
    let mut file = create(&folder, &page.get_filename())?;
    page.render(&mut file)?;
    file.write_all(SEE_ALSO.as_bytes())?;
    command
        .get_subcommands()
        .filter(|subcommand| !subcommand.is_hide_set())
        .try_for_each(|subcommand| write_pages(subcommand, section, arguments))
}

fn write_completions(command: &Command, share: &Path) -> io::Result<()> {
    let name = command.get_name();
    for (shell, folder, file_name) in [
        (Shell::Bash, "bash-completion/completions", name.to_owned()),
        (Shell::Zsh, "zsh/vendor-completions", format!("_{name}")),
        (Shell::Fish, "fish/vendor_completions.d", format!("{name}.fish")),
    ] {
        let mut file = create(&share.join(folder), &file_name)?;
        clap_complete::generate(shell, &mut command.clone(), name, &mut file);
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let arguments = Arguments::parse();
    let ssppd = sspp_appliance::arguments::Arguments::command();
    for (command, section) in [(ssppd, "8"), (ssppctl::Command::command(), "1")] {
        write_completions(&command, &arguments.share)?;
        let mut command = command.disable_help_subcommand(true);
        // This gives each subcommand its full name.
        command.build();
        write_pages(&command, section, &arguments)?;
    }
    Ok(())
}
