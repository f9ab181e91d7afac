//! Passphrases and secret keys, typed or in a file. No message repeats one.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::Path;

use age::x25519::Identity;
use sspp_appliance::config::Problem;
use zeroize::Zeroizing;

const MAX_FILE_BYTES: usize = 16 << 10;

pub type Passphrase = Zeroizing<String>;

/// Those that are not blank. The file may be a pipe.
fn read_lines(path: &Path) -> Result<Vec<Zeroizing<String>>, Problem> {
    let refuse = |what: &str, fix| Problem::new(format!("{} {what}", path.display()), fix);
    let mut octets = Zeroizing::new(Vec::with_capacity(MAX_FILE_BYTES + 1));
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut octets))
        .map_err(|error| refuse(&format!("cannot be read: {error}"), "correct the path"))?;
    if octets.len() > MAX_FILE_BYTES {
        return Err(refuse("is too long for a passphrase or a key", "correct the path"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&octets);
    let text = Zeroizing::new(text.into_owned());
    if is_malformed || text.contains('\0') {
        return Err(refuse("is not UTF-8 text", "save it as UTF-8"));
    }
    let lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
    Ok(lines.map(|line| line.to_owned().into()).collect())
}

fn ask(prompt: &str, flags: &str) -> Result<Passphrase, Problem> {
    let refuse = |cause: String| Problem::new(cause, format!("give {flags}"));
    if !std::io::stdin().is_terminal() {
        return Err(refuse("there is no terminal at which to ask for a passphrase".into()));
    }
    let typed = rpassword::prompt_password(prompt);
    typed.map(Into::into).map_err(|error| refuse(format!("cannot read the passphrase: {error}")))
}

/// From the file, or else from the terminal. `flags` would do in its place.
pub fn passphrase(file: Option<&Path>, flags: &str) -> Result<Passphrase, Problem> {
    let Some(path) = file else { return ask("Passphrase: ", flags) };
    let lines = read_lines(path)?;
    let fault = if lines.is_empty() { "is empty" } else { "has several lines" };
    let [only] = lines.try_into().map_err(|_| {
        Problem::new(format!("{} {fault}", path.display()), "put only the passphrase in it")
    })?;
    Ok(only)
}

/// One that its owner can type again in a year.
pub fn new_passphrase(file: Option<&Path>, flags: &str) -> Result<Passphrase, Problem> {
    let chosen = passphrase(file, flags)?;
    if chosen.is_empty() {
        return Err(Problem::new("the passphrase is empty", "choose one of several words"));
    }
    if chosen.trim() != *chosen {
        let cause = "the passphrase begins or ends with a space, which is easy to overlook";
        return Err(Problem::new(cause, "remove the space"));
    }
    if file.is_none() && ask("The same again: ", flags)? != chosen {
        return Err(Problem::new("the two passphrases differ", "run the command again"));
    }
    Ok(chosen)
}

pub fn identities(path: &Path) -> Result<Vec<Identity>, Problem> {
    let lines = read_lines(path)?;
    let keys = Vec::from_iter(lines.iter().filter_map(|line| line.trim().parse().ok()));
    if keys.is_empty() {
        let cause = format!("{} holds no secret key, AGE-SECRET-KEY-1...", path.display());
        return Err(Problem::new(cause, "give the file that `age-keygen` wrote"));
    }
    Ok(keys)
}
