//! How much memory an engine takes beside its tiers, as far as its settings tell.
//! `docs/reference/performance.md` has the measurements behind these amounts.

use crate::{
    config::checks::HeadroomConfig,
    model::{
        fluid::runtimes::{engine::Process, jvm::JvmMemory, kind::RuntimeKind, overrides::Setting, runtime::Runtime},
        kubernetes::quantity::Quantity,
        marks,
    },
};

/// A JVM's classes, compiled code and thread stacks are in neither its heap nor its direct buffers.
const JVM_OVERHEAD: Quantity = Quantity::mebibytes(256);
/// A JVM whose flags let it grow far beyond any sensible limit gets this, or its initial heap and the next.
const UNBOUNDED_JVM: Quantity = Quantity::mebibytes(1536);
const BESIDE_INITIAL_HEAP: Quantity = Quantity::mebibytes(1024);
/// Such a master's pod has a second JVM, for its job service.
const JVM_MASTER: Quantity = Quantity::mebibytes(1024);
const JUICEFS_OVERHEAD: Quantity = Quantity::mebibytes(200);

/// Returns a component's headroom, and its arithmetic.
pub fn headroom(config: &HeadroomConfig, runtime: &Runtime, process: &Process) -> (Quantity, String) {
    if let Setting::Set(fixed) = runtime.overrides.headroom {
        return (fixed, format!("{fixed} from {}", marks::HEADROOM));
    }
    let engines_own = match process {
        Process::Unknown => None,
        Process::Jvm(jvm) => Some(of_jvm(jvm, config.max)),
        Process::JuiceFs { buffer_size } => {
            Some((*buffer_size + JUICEFS_OVERHEAD, format!("{buffer_size} buffer-size + {JUICEFS_OVERHEAD}")))
        }
    };
    engines_own
        .filter(|(own, _)| *own > config.size)
        .unwrap_or_else(|| (config.size, format!("{} headroom", config.size)))
}

/// Returns what a master takes.
pub fn of_master(config: &HeadroomConfig, kind: RuntimeKind) -> (Quantity, String) {
    if kind.jvm_variable().is_some() && config.size < JVM_MASTER {
        (JVM_MASTER, format!("{JVM_MASTER} for its JVMs"))
    } else {
        (config.size, format!("{} headroom", config.size))
    }
}

fn of_jvm(jvm: &JvmMemory, max: Quantity) -> (Quantity, String) {
    if let Some((heap, direct)) = jvm.max_heap.zip(jvm.max_direct())
        && heap + direct + JVM_OVERHEAD < max
    {
        return (heap + direct + JVM_OVERHEAD, format!("{heap} heap + {direct} direct memory + {JVM_OVERHEAD}"));
    }
    match jvm.initial_heap.filter(|initial| *initial + BESIDE_INITIAL_HEAP > UNBOUNDED_JVM) {
        Some(initial) => (initial + BESIDE_INITIAL_HEAP, format!("{initial} initial heap + {BESIDE_INITIAL_HEAP}")),
        None => (UNBOUNDED_JVM, format!("{UNBOUNDED_JVM} for its JVM")),
    }
}
