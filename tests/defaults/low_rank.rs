//! The defaults of the low-rank estimators.
