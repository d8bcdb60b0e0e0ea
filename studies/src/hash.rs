//! A hash that stays the same on every platform and in every release.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// A file is hashed up to here, which is far beyond any program or script.
const LONGEST_FILE: u64 = 1 << 28;

/// FNV-1a, then a final mix.
#[derive(Clone, Copy)]
pub(crate) struct StableHash(u64);

impl StableHash {
    pub(crate) fn new() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }

    fn bytes(self, bytes: &[u8]) -> Self {
        Self(
            bytes
                .iter()
                .fold(self.0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)),
        )
    }

    pub(crate) fn number(self, number: u64) -> Self {
        self.bytes(&number.to_le_bytes())
    }

    /// The length goes first, so that ("ab", "c") and ("a", "bc") differ.
    pub(crate) fn text(self, text: &str) -> Self {
        self.number(text.len() as u64).bytes(text.as_bytes())
    }

    /// Adds the contents of `path`, if it is a readable file.
    pub(crate) fn file(self, path: &Path) -> Self {
        let (file, mut contents) =
            (path.is_file().then(|| File::open(path).ok()).flatten(), Vec::new());
        if let Some(file) = file {
            file.take(LONGEST_FILE).read_to_end(&mut contents).ok();
        }
        self.bytes(&contents)
    }

    pub(crate) fn hexadecimal(self) -> String {
        format!("{:016x}", self.finish())
    }

    pub(crate) fn finish(self) -> u64 {
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}
