//! Reads tables from files.
