//! Whether the controllers of Fluid's that some runtimes need are running.

use kube::{Client, ResourceExt};

use super::installed;
use crate::cluster::error::ApiError;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::text::{Message, message};

/// Fluid's chart gives each controller's Deployment this label.
const LABEL: &str = "control-plane";
const DATASET_CONTROLLER: &str = "dataset-controller";

/// Describes each controller that has no ready pod. Fluid scales a runtime's controller up only once such a runtime
/// exists, so only these kinds count. The Dataset controller, which does that, comes last.
pub async fn faults(client: &Client, kinds: &[RuntimeKind]) -> Result<Vec<Message>, ApiError> {
    let mut names: Vec<_> =
        kinds.iter().map(|kind| format!("{}-controller", kind.traits().name.to_lowercase())).collect();
    names.push(DATASET_CONTROLLER.into());
    let deployments = installed::deployments(client, &format!("{LABEL} in ({})", names.join(","))).await?;
    let describe = |name: &String| {
        let own: Vec<_> = deployments.iter().filter(|it| it.labels().get(LABEL) == Some(name)).collect();
        if own.iter().any(|it| it.status.as_ref().and_then(|status| status.ready_replicas) > Some(0)) {
            return None;
        }
        // Fluid may have been installed in another way than by its chart, so a missing Deployment proves nothing.
        let namespace = own.first()?.namespace().unwrap_or_default();
        Some(message!("Fluid's controller {namespace}/{} has no ready pod", own[0].name_any()))
    };
    Ok(names.iter().filter_map(describe).collect())
}
