//! What depends on a kubelet, through the chart and its Service. Run these through `tests/node`.
//!
//! The tests share one cluster of two nodes, and run one at a time.

mod cache;
mod defaults;
mod installation;
mod memory;
mod warm;
