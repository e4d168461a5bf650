//! What the fuzz targets check of any input. Each function panics on a finding.
#![allow(clippy::missing_panics_doc)]

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::RwLock;
use serde_json::Value;

use crate::admission;
use crate::config::Config;
use crate::input::{manifests, objects};
use crate::model::index::Index;
use crate::model::kubernetes::names;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::selector::Selector;
use crate::rules::case::{RuleContext, Source};
use crate::rules::facts::{Facts, LiveReads, Trust};

/// A verdict may have this many bytes, and this many more for each byte of its review.
const FREE_BYTES: usize = 256 << 10;
const GROWTH: usize = 8;

pub fn quantity(text: &str) {
    let Ok(value) = text.parse::<Quantity>() else { return };
    assert_eq!(value.to_string().parse(), Ok(value));
    assert!(value < Quantity::ZERO || names::is_label_value(&value.capacity_label()));
}

pub fn selector(text: &str) {
    let Ok(selector) = text.parse::<Selector>() else { return };
    let respelled = if selector.is_empty() { format!(" {text}") } else { format!("{text} , {text}") };
    assert_eq!(respelled.parse::<Selector>().unwrap(), selector);
    selector.matches(|key| Some(if key.len() % 2 == 0 { "7" } else { "" }));
}

/// Returns the patch in the reply to `body`, against the example cluster.
fn patch_for(body: &[u8], source: Source) -> Option<json_patch::Patch> {
    static WORLD: LazyLock<(Config, RwLock<Index>)> = LazyLock::new(|| {
        let mut config = Config::default();
        config.affinity.required.push("topology.kubernetes.io/zone".into());
        let cluster =
            manifests::from_text("the cluster", include_str!("../../manifests/examples/cluster.yaml")).unwrap();
        let index = objects::index(&cluster, &config).unwrap();
        (config, RwLock::new(index))
    });
    let (config, index) = &*WORLD;
    let live_reads = LiveReads::new(Trust::Complete);
    let context = RuleContext { config, facts: &Facts::new(index, &live_reads), source };
    let evaluation = admission::evaluate(&context, body).ok()?;
    let reply = evaluation.reply();
    let most = FREE_BYTES + GROWTH * body.len();
    // The Debug text shows all that a verdict holds.
    let sizes = [format!("{:?}", evaluation.verdict).len(), reply.len()];
    assert!(sizes.iter().all(|size| *size <= most), "{sizes:?} bytes of verdict and reply, from {}", body.len());
    let reply: Value = serde_json::from_slice(&reply).unwrap();
    // The patch may quote a part of the review that no tree can hold, such as a number out of range.
    serde_json::from_slice::<Value>(body).ok()?;
    Some(serde_json::from_slice(&BASE64_STANDARD.decode(reply["response"]["patch"].as_str()?).unwrap()).unwrap())
}

/// The verdict stays small, and any patch applies and leaves nothing for a second pass.
pub fn review(body: &[u8]) {
    for source in [Source::Offline, Source::Cluster] {
        patch_for(body, source);
        // This is how an API server would send it: with no key twice, and each value spelled one way.
        let Ok(mut review) = serde_json::from_slice::<Value>(body) else { continue };
        let Some(patch) = patch_for(review.to_string().as_bytes(), source) else { continue };
        json_patch::patch(review.pointer_mut("/request/object").unwrap(), &patch).unwrap();
        assert_eq!(patch_for(review.to_string().as_bytes(), source), None, "after {patch}");
    }
}
