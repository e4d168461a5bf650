//! The loop's part in sending pods to their caches.

pub mod backstop;
pub mod gates;
pub mod loads;
pub mod nominate;
pub mod ungate;
pub mod waiter;
