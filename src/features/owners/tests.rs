//! Who owns what.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::model::edit::{Edit, Owner};
use crate::model::kind::{Key, Kind};
use crate::testing::Fixture;

fn with_uid(object: Value, uid: &str, created: &str) -> Value {
    with(object, &json!({"metadata": {"uid": uid, "creationTimestamp": format!("2026-01-01T00:00:{created}Z")}}))
}

fn member(name: &str, created: &str) -> Value {
    with_uid(with(driver("etl"), &json!({"metadata": {"name": name, "labels": {"spark-role": null}}})), name, created)
}

#[test]
fn a_placeholder_goes_to_the_driver_or_else_the_oldest_pod() {
    let the_driver = with_uid(driver("etl"), "etl-driver", "09");
    let on_default_scheduler = with(the_driver.clone(), &json!({"spec": {"schedulerName": null}}));
    let finished = with(the_driver.clone(), &json!({"status": {"phase": "Succeeded"}}));
    for (pods, owner) in [
        (vec![member("old", "01"), the_driver], Some("etl-driver")),
        (vec![member("young", "02"), member("old", "01"), member("younger", "03")], Some("old")),
        (vec![member("old", "01"), finished], Some("old")),
        (vec![member("twin", "01"), member("old", "01")], None),
        (vec![on_default_scheduler], None),
    ] {
        let owner = owner.map(|name| Edit::SetOwner(Owner { key: Key::new(Kind::Pod, "ml", name), uid: name.into() }));
        assert_eq!(
            Fixture::new(&pods, &json!({})).edits(&placeholder("tg-0", "etl")),
            Vec::from_iter(owner),
            "{pods:?}"
        );
    }
}

#[test]
fn the_first_placeholder_marker_decides_as_go_reads_it() {
    let fixture = Fixture::new(&[with(driver("etl"), &json!({"metadata": {"uid": "driver-uid"}}))], &json!({}));
    for (marker, counts) in
        [("T", true), ("1", true), ("TRUE", true), ("tRUE", false), ("yes", false), ("false", false)]
    {
        let annotated = json!({"metadata": {"annotations": {"internal.yunikorn.apache.org/placeholder": marker}}});
        let pod = labelled(with(placeholder("tg-0", "etl"), &annotated), "placeholder", "true");
        assert_eq!(fixture.admit(&pod).patch.is_empty(), !counts, "{marker}");
    }
}

#[test]
fn an_owner_without_a_uid_is_not_guessed() {
    let admitted = Fixture::new(&[driver("etl")], &json!({})).admit(&placeholder("tg-0", "etl"));
    assert!(admitted.patch.is_empty() && admitted.reason("owner-unknown").contains("no uid"));
}

#[test]
fn a_generated_id_names_no_gang_even_when_it_was_cut_short() {
    let namespace = "n".repeat(52);
    let cut = format!("yunikorn-{namespace}-autogen")[..63].to_owned();
    for (application, is_a_gang) in [(cut, false), ("x".repeat(63), true)] {
        let originator = in_namespace(with_uid(driver(&application), "uid", "01"), &namespace);
        let edits =
            Fixture::new(&[originator], &json!({})).edits(&in_namespace(placeholder("tg", &application), &namespace));
        assert_eq!(edits.len(), usize::from(is_a_gang), "{application}");
    }
}
