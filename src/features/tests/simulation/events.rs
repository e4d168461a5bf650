//! Events are written however many there are, and are renewed only for as long as they are true.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::objects::*;
use tokio::time::sleep;

use super::api::FakeApi;
use super::{one_replica, seeded, simulated_now};
use crate::model::well_known;

fn renewed(api: &FakeApi) -> Vec<Value> {
    api.all("events").iter().map(|event| event["metadata"]["annotations"][well_known::RENEWED].clone()).collect()
}

#[test]
fn the_event_about_a_pod_that_has_recovered_is_left_to_expire() {
    seeded(0, async || {
        let api = one_replica(&json!({"affinity": {"enabled": false}}));
        api.put(engine("AlluxioRuntime", "demo", "1Gi"));
        let exit = json!({"terminated": {"exitCode": 1, "reason": "Error", "finishedAt": simulated_now()}});
        let container =
            json!({"name": "alluxio-master", "restartCount": 1, "state": {"running": {}}, "lastState": exit});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]});
        api.put(with(engine_pod("demo", "alluxio-master", &json!({})), &json!({"status": status})));
        sleep(Duration::from_hours(2)).await;
        let last = renewed(&api);
        sleep(Duration::from_hours(2)).await;
        assert_eq!((last.len(), renewed(&api)), (1, last));
    });
}
