//! A hash that stays the same on every platform and in every release.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// The 64-bit FNV-1a hash, followed by the finaliser of SplitMix64. Each method adds to the hash.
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

    /// Adds the eight little-endian bytes of `number`.
    pub(crate) fn number(self, number: u64) -> Self {
        self.bytes(&number.to_le_bytes())
    }

    /// Adds `text`. Its length goes first, so that ("ab", "c") and ("a", "bc") differ.
    pub(crate) fn text(self, text: &str) -> Self {
        self.number(text.len() as u64).bytes(text.as_bytes())
    }

    /// Adds the contents of `path`, if it is a readable file.
    pub(crate) fn file(mut self, path: &Path) -> Self {
        if path.is_file()
            && let Ok(file) = File::open(path)
        {
            let mut reader = BufReader::new(file);
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                let length = chunk.len();
                self = self.bytes(chunk);
                reader.consume(length);
            }
        }
        self
    }

    /// The finished hash as 16 hexadecimal digits.
    pub(crate) fn hexadecimal(self) -> String {
        format!("{:016x}", self.finish())
    }

    /// The hash of everything added so far, after the SplitMix64 finaliser.
    pub(crate) fn finish(self) -> u64 {
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}
