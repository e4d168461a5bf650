//! Real cache engines on real kubelets. Run these through `tests/engines`, which installs the engines.

mod alluxio;
mod engine;
mod vineyard;
