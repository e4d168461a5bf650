//! Real cache engines on real kubelets. Run these through `tests/engines`, which installs the engines.

mod alluxio;
mod engine;
#[expect(dead_code, reason = "the tests of tests/node use the rest")]
#[path = "../on_node/nodes.rs"]
mod nodes;
mod vineyard;
