//! Questions asked of any fit: which rank, which rotation, and how sure.
