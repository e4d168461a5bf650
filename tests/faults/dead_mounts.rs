//! A mount dies with its FUSE pod.

use serde_json::{Value, json};
use testbed::nodes::{is_ready, name_of};
use testbed::objects::*;
use testbed::{throughout, within};

use crate::{PATIENCE, Team, cluster, reading_pod};

fn deployment(name: &str, annotations: &Value) -> Value {
    let pod = with(labelled(reading_pod(name), "app", name), &json!({"metadata": {"annotations": annotations}}));
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template_of(&pod)});
    object("apps/v1", "Deployment", name, &json!({"spec": spec}))
}

#[test]
fn a_deployment_that_asks_reads_again_by_itself_and_another_does_not() {
    let team = Team::new("dead-mount").cache(&json!({}));
    team.wait_until_bound();
    team.create(deployment("asks", &json!({"penstock.dev/on-dead-mount": "evict"})));
    team.create(deployment("control", &json!({})));
    let bare = team
        .run(with(reading_pod("bare"), &json!({"metadata": {"annotations": {"penstock.dev/on-dead-mount": "evict"}}})));
    let pods_of = |app: &str| cluster().list(&format!("/api/v1/namespaces/dead-mount/pods?labelSelector=app={app}"));
    within(PATIENCE, "both read", || ["asks", "control"].iter().all(|app| pods_of(app).iter().any(is_ready)));
    let [first, control] = [pods_of("asks"), pods_of("control")].map(|mut pods| pods.remove(0));
    // Times have whole seconds, and the new FUSE pod must be seen to be the later.
    std::thread::sleep(std::time::Duration::from_secs(2));

    team.kubectl(&["delete", "pods", "--selector=role=juicefs-fuse"]);
    team.explains(name_of(&control), &["mount of Dataset dead-mount/corpus is dead", "delete this one"], &[]);
    within(PATIENCE, "a new pod reads", || {
        pods_of("asks").iter().any(|pod| is_ready(pod) && name_of(pod) != name_of(&first))
    });
    assert!(team.kubectl(&["get", "events", "--field-selector=reason=EvictedForDeadMount"]).contains(name_of(&first)));
    throughout(5, "the others are left as they are, and cannot read", || {
        let left = [pods_of("control").remove(0), cluster().get(&bare)];
        name_of(&left[0]) == name_of(&control) && left.iter().all(|pod| pod.is_object() && !is_ready(pod))
    });
}
