//! The recommended rank.
