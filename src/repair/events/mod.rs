//! What the loop tells an operator: each [`notice::Notice`] becomes one Event.

pub mod announcer;
pub mod notice;
pub mod notices;
