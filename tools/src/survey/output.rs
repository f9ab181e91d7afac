//! The two files of `--out`, and the commands that take them.

use std::error::Error;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use sspp_appliance::config::Problem;

use super::cycle::Cycle;
use super::findings::{Findings, link_flags};
use super::scenario;
use crate::files::{self, NewFile};
use crate::wording::{self, Outcome, shell_word};

const SITE_LIST: &str = "sites.csv";
const SCENARIO: &str = "scenario.toml";
const OTHER_FOLDER: &str = "give another --out";

pub struct Output {
    folder: PathBuf,
}

impl Output {
    pub fn new(folder: &Path) -> Result<Self, Problem> {
        // Or the printed commands would take it for a flag.
        let is_like_flag = folder.to_string_lossy().starts_with('-');
        let folder = Path::new(if is_like_flag { "." } else { "" }).join(folder);
        let files = [SITE_LIST, SCENARIO].map(|it| NewFile::public(folder.join(it), String::new()));
        files::refuse_existing(&files, OTHER_FOLDER)?;
        let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
        if !nearest.is_dir() || access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_err() {
            let cause = format!("{} is not a folder that you can write to", nearest.display());
            return Err(Problem::new(cause, OTHER_FOLDER));
        }
        Ok(Self { folder })
    }

    /// Returns what to tell the user.
    pub fn write(&self, findings: &Findings) -> Outcome {
        let format = findings.format.ok_or("the line's speed is not known")?;
        let scenario = Cycle::of(findings).map(|cycle| scenario::write(findings, &cycle, format));
        let mut files = Vec::new();
        if !findings.is_point_to_point() {
            files.push(NewFile::public(self.folder.join(SITE_LIST), site_list(findings)?));
        }
        let texts = scenario.iter().map(|scenario| scenario.text.clone());
        files.extend(texts.map(|text| NewFile::public(self.folder.join(SCENARIO), text)));
        files::write_all(&files, false)?;

        let [sites, scenario_file, line, results] = [SITE_LIST, SCENARIO, "line", "results"]
            .map(|name| shell_word(&self.folder.join(name).to_string_lossy()));
        let mut lines = Vec::new();
        if let Some(scenario) = scenario {
            lines.push(format!("Wrote {scenario_file}."));
            lines.extend(scenario.caveats);
            lines.push("To learn what protection will cost this line:".into());
            lines.push(format!("  sspp-rig sweep --scenario {scenario_file} --out {results}"));
        } else {
            lines.push(format!("No poll was heard with its answer, so there is no {SCENARIO}."));
        }
        let mut flags = link_flags(findings.census.protocol, format, findings.seven_bit_framing);
        flags.extend(findings.seems_half_duplex().then_some(" --duplex half"));
        if findings.is_point_to_point() {
            lines.push("The line has one outstation, so it needs no site list. Run:".into());
            lines.push(format!("  ssppctl pair {flags} --out {line}"));
        } else {
            lines.push(format!(
                "Wrote {sites}. Name the sites, add any that were not polled, and run:"
            ));
            lines.push(format!("  ssppctl provision {sites} {flags} --out {line}"));
        }
        Ok(wording::report(lines))
    }
}

fn site_list(findings: &Findings) -> Result<String, Box<dyn Error>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(["site", "scada_addresses", "mode"])?;
    for address in findings.census.sites.keys() {
        table.write_record([&format!("site-{address}"), &address.to_string(), "protected"])?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}
