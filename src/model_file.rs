//! The saved form of a fit.
