//! The defaults of `pca` and `variance-ignoring`.
