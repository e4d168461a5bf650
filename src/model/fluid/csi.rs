//! Fluid's CSI plugin, which mounts datasets in pods.

use serde_json::Value;

use crate::json::{self, Unreadable};

/// The plugin's DaemonSet has this name, and no labels.
pub const NAME: &str = "csi-nodeplugin-fluid";
pub const USUAL_NAMESPACE: &str = "fluid-system";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CsiPlugin {
    /// The plugin's feature gate `FuseRecovery` is on, so it mounts a dataset again after its FUSE client has
    /// restarted.
    pub recovers: bool,
}

impl CsiPlugin {
    pub fn project(text: &str) -> Result<Self, Unreadable> {
        let daemon_set: Value = json::parse(text)?;
        let containers = daemon_set["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten();
        let args = containers.filter_map(|container| container["args"].as_array()).flatten().filter_map(Value::as_str);
        let gates = args.flat_map(|arg| arg.trim_start_matches("--feature-gates=").split(','));
        let value = gates.filter_map(|gate| gate.trim().strip_prefix("FuseRecovery=")).next_back();
        Ok(Self { recovers: value.is_some_and(|value| ["1", "t", "true"].contains(&&*value.to_lowercase())) })
    }
}
