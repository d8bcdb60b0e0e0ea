//! The defaults of the supervised estimators.
