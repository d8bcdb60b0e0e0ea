//! Why a table was refused.

use std::io;

/// Why a table was refused, in words that name the place and the remedy.
#[derive(Debug)]
pub struct Refusal(pub String);

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self(format!("it cannot be read: {error}"))
    }
}

pub type Result<T> = std::result::Result<T, Refusal>;

pub fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Refusal(message.into()))
}
