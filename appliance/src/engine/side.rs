//! A unit's two ports.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    Plaintext,
    Ciphertext,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Plaintext, Self::Ciphertext];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plaintext => "plaintext",
            Self::Ciphertext => "ciphertext",
        }
    }
}
