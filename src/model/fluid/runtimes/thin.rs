//! ThinRuntime, which only mounts a file system. It has FUSE pods, and no cache of its own.

use super::spec::RuntimeTraits;
use super::view::EngineView;

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "ThinRuntime",
    plural: "thinruntimes",
    runtime_type: "thin",
    role_prefix: Some("thin"),
    tier_volumes: &[],
    owns_workloads: true,
    read_spec: |text| EngineView::read(text, |_, _| {}),
};
