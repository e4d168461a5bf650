//! VineyardRuntime. Its tier is the daemon's own shared memory, of the size of the first memory level.

use super::engine::{CacheDir, EngineSpec};
use super::spec::RuntimeTraits;
use super::view::EngineView;
use crate::model::kubernetes::quantity::Quantity;

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "VineyardRuntime",
    plural: "vineyardruntimes",
    runtime_type: "vineyard",
    role_prefix: Some("vineyard"),
    tier_volumes: &[],
    owns_workloads: true,
    read_spec: |text| EngineView::read(text, adjust),
};
/// Fluid raises a worker's limit to its memory levels plus this.
const RESERVE: Quantity = Quantity::mebibytes(500);

fn adjust(view: &EngineView, engine: &mut EngineSpec) {
    let Some(level) = view.levels().iter().find(|level| level.is_memory()) else {
        engine.rejection = Some("the tieredStore's memory size is not found".into());
        return;
    };
    // No volume holds it, so it has no path.
    engine.worker.cache_dirs.extend(level.quota().map(|quota| CacheDir {
        path: String::new(),
        quota,
        is_in_memory: true,
    }));
    engine.worker.request_at_least(view.declared_memory() + RESERVE);
    engine.worker.limit = engine.worker.limit.max(Some(view.declared_memory() + RESERVE));
}
