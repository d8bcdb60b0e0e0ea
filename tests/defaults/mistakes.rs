//! Mistakes in the data, for which no model is right.
