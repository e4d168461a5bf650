//! A real Kubernetes control plane on loopback, and penstock's binary running against it.
//!
//! Everything here panics on failure, as a test wants, and stops its processes when dropped.
#![allow(
    clippy::missing_panics_doc,
    clippy::missing_errors_doc,
    clippy::must_use_candidate,
    clippy::return_self_not_must_use
)]

mod cluster;
mod crds;
pub mod day;
pub mod fluid;
mod hook;
mod install;
pub mod juicefs;
pub mod large_cluster;
pub mod nodes;
pub mod objects;
mod penstock;
mod pki;
mod process;
mod proxy;
mod rest;
mod sandbox;

use std::{
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

pub use cluster::Cluster;
pub use crds::Crds;
pub use hook::patching_webhook;
pub use install::Installation;
pub use penstock::{Admitted, Penstock, Server};
pub use pki::{Authority, Pair};
pub use process::{Process, Ran, free_port, memory_mib, run, tool};
use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};
pub use proxy::Proxy;
pub use rest::Reply;
pub use sandbox::sandbox;

/// Generous, since a loaded machine runs several control planes at once.
const PATIENCE: Duration = Duration::from_mins(1);

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Waits for `holds` to become true.
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    within(PATIENCE, what, holds);
}

#[track_caller]
pub fn within(patience: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience;
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(Duration::from_millis(100));
    }
}

/// Checks that `holds` stays true for some seconds.
#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let end = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < end {
        assert!(holds(), "it stopped being true that {what}");
        sleep(Duration::from_millis(200));
    }
}

/// Does something for each number, on sixteen threads.
pub fn in_parallel(range: std::ops::Range<usize>, act: impl Fn(usize) + Sync) {
    const LANES: usize = 16;
    std::thread::scope(|scope| {
        for lane in 0..LANES {
            let range = range.clone();
            let act = &act;
            scope.spawn(move || range.skip(lane).step_by(LANES).for_each(act));
        }
    });
}

/// The non-empty documents of some YAML.
pub fn yaml(text: &str) -> Vec<serde_json::Value> {
    let documents: Vec<serde_json::Value> = serde_saphyr::from_multiple(text).unwrap();
    documents.into_iter().filter(|document| !document.is_null()).collect()
}

/// Tries a property on seeded cases.
pub fn check<S: Strategy>(cases: u32, strategy: &S, property: impl Fn(S::Value)) {
    let config =
        ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() };
    let result = TestRunner::new(config).run(strategy, |value| {
        property(value);
        Ok(())
    });
    result.unwrap();
}

/// Draws seeded values, for a test that tries many at once or that is too slow to shrink.
pub fn samples<S: Strategy>(count: u32, strategy: &S) -> Vec<S::Value> {
    let all = std::cell::RefCell::new(Vec::new());
    check(count, strategy, |value| all.borrow_mut().push(value));
    all.into_inner()
}
