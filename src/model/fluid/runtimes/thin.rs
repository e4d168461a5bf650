//! ThinRuntime, which mounts any file system. It has only FUSE pods, to which Fluid gives its first tier as a folder.

use super::engine::{EngineSpec, FuseCache};
use super::spec::RuntimeTraits;
use super::view::EngineView;

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "ThinRuntime",
    plural: "thinruntimes",
    runtime_type: "thin",
    role_prefix: Some("thin"),
    tier_volumes: &[],
    owns_workloads: true,
    read_spec: |text| EngineView::read(text, adjust),
};

fn adjust(view: &EngineView, engine: &mut EngineSpec) {
    if !view.levels().is_empty() {
        engine.fuse_cache = FuseCache::Always;
    }
}
