//! Which software a unit runs: its release, and the commit that it was built from.

use std::fmt;

const DIRTY_SUFFIX: &str = "-dirty";
const IS_DIRTY: u8 = 0x01;

/// Its major, minor and patch numbers.
pub fn release() -> [u8; 3] {
    let parts = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ];
    parts.map(|part| part.parse().unwrap_or(u8::MAX))
}

/// The default is one that is not known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Build {
    commit: [u8; 6],
    /// The source differed from that commit.
    is_dirty: bool,
}

impl Build {
    /// `text` is from `sspp_commit::commit!`.
    pub fn new(text: &str) -> Self {
        let (digits, mut commit) = (text.trim_end_matches(DIRTY_SUFFIX), [0; 6]);
        let decoded = hex::decode_to_slice(digits, &mut commit);
        decoded.map(|()| Self { commit, is_dirty: digits != text }).unwrap_or_default()
    }

    pub fn encode(self) -> Vec<u8> {
        [&self.commit[..], &[IS_DIRTY * u8::from(self.is_dirty)]].concat()
    }

    pub fn decode([commit @ .., flags]: [u8; 7]) -> Self {
        Self { commit, is_dirty: flags & IS_DIRTY != 0 }
    }

    /// Reads the command line. `--version` then names this build, and `-V` only the release.
    pub fn parse_arguments<Arguments: clap::Parser>(self) -> Arguments {
        let version: &str = format!("{} (commit {self})", env!("CARGO_PKG_VERSION")).leak();
        let matches = Arguments::command().long_version(version).get_matches();
        Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.commit == Self::default().commit {
            return f.write_str("unknown");
        }
        write!(f, "{}{}", hex::encode(self.commit), if self.is_dirty { DIRTY_SUFFIX } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_crosses_the_line_as_it_was_named() {
        for (text, digits) in [
            ("0123456789ab", "0123456789ab00"),
            ("0123456789ab-dirty", "0123456789ab01"),
            ("unknown", "00000000000000"),
        ] {
            let octets = Build::new(text).encode();
            assert_eq!(hex::encode(&octets), digits);
            assert_eq!(Build::decode(octets.try_into().unwrap()).to_string(), text);
        }
        assert_eq!(Build::decode([1, 1, 1, 1, 1, 1, 0xFE]).to_string(), "010101010101");
    }
}
