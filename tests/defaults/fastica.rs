//! The defaults of `fastica`.
