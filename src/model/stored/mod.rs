//! The annotations in which penstock keeps its state. Every later release must read what this one writes.
//!
//! `docs/reference/stored-formats.md` describes them for users.

pub mod asked;
pub mod correction;
pub mod last_resize;
pub mod ledger;
pub mod progress;
pub mod queue;
pub mod refusal;
pub mod terms;
