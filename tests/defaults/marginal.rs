//! The defaults of `marginal`.
