//! Fluid's CSI plugin, which mounts datasets in pods.

use serde_json::Value;

use crate::json::{self, Unreadable};
use crate::model::text::{Message, Name, message};

/// The plugin's DaemonSet has this name, and no labels.
pub const NAME: &str = "csi-nodeplugin-fluid";
pub const USUAL_NAMESPACE: &str = "fluid-system";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsiPlugin {
    pub recovery: Recovery,
    /// A pod gets a symlink to the FUSE mount, which each of its containers follows when it starts.
    pub uses_symlinks: bool,
}

/// With the feature gate `FuseRecovery`, the plugin mounts a dataset again after its FUSE client has restarted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recovery {
    Off,
    Works,
    CannotWork(Message),
}

impl CsiPlugin {
    pub fn project(text: &str) -> Result<Self, Unreadable> {
        let daemon_set: Value = json::parse(text)?;
        let containers = daemon_set["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten();
        let items = |field| containers.clone().filter_map(move |container| container[field].as_array()).flatten();
        let gates = items("args")
            .filter_map(Value::as_str)
            .flat_map(|arg| arg.trim_start_matches("--feature-gates=").split(','));
        let value = gates.filter_map(|gate| gate.trim().strip_prefix("FuseRecovery=")).next_back();
        let variable = |name| items("env").find(|variable| variable["name"] == name)?["value"].as_str();

        // The plugin finds a mount's dataset by its position in the path.
        let deep_root = variable("MOUNT_ROOT").filter(|root| root.trim_matches('/').contains('/')).map(Name::from);
        let uses_symlinks = variable("NODEPUBLISH_METHOD") == Some("symlink");
        let recovery = if !value.is_some_and(|value| ["1", "t", "true"].contains(&&*value.to_lowercase())) {
            Recovery::Off
        } else if let Some(root) = deep_root {
            Recovery::CannotWork(message!("its mount root {root} is more than one folder deep"))
        } else if uses_symlinks {
            Recovery::CannotWork("its nodePublishMethod is symlink".into())
        } else {
            Recovery::Works
        };
        Ok(Self { recovery, uses_symlinks })
    }
}
