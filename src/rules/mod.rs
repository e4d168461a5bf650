//! What a rule is given, and what it returns. The rules themselves are in `features`.
//!
//! At admission, a rule gets a [`case::Case`] and returns a [`verdict::Verdict`]. In the loop, a check reads the index
//! and returns a [`finding::Finding`]. Nothing here does I/O or reads a clock.

pub mod case;
pub mod difference;
pub mod facts;
pub mod finding;
pub mod reason;
pub mod repair_plan;
pub mod verdict;
