//! The flags that keep a worker's JVM from growing without need.
//!
//! Fluid lets the heap grow to 12G. The parallel collector then takes more and more of that, to collect less often,
//! although a worker's buffers all die young. `docs/reference/performance.md` has the measurements.

use crate::{
    config::checks::HeadroomConfig,
    json::view::Container,
    model::{
        edit::SpecEdit,
        fluid::{
            role::Role,
            runtimes::{engine::Process, jvm::TOOL_OPTIONS, runtime::Runtime},
        },
    },
    rules::{difference::Difference, reason::Reason, sizing::change::Change},
};

/// None of these caps the heap, which could end in an `OutOfMemoryError` that no kubelet sees. None chooses a
/// collector either, since a JVM that is given two does not start.
const FLAGS: &str = "-Xms512m -Xmn256m -XX:-UseAdaptiveSizePolicy";

/// Unless this is set, glibc comes to keep freed buffers of up to 32 MiB, and a worker with slow readers frees many.
const MMAP_THRESHOLD: &str = "MALLOC_MMAP_THRESHOLD_";

pub fn needs_flags(config: &HeadroomConfig, runtime: &Runtime, role: Role) -> bool {
    let process = runtime.engine().map(|engine| &engine.part(role).process);
    config.jvm_flags && matches!(process, Some(Process::Jvm(jvm)) if jvm.has_fluids_flags)
}

/// Returns the changes that give a container the flags and the threshold, apart from a variable that it has already.
pub fn add_variables(role: Role, container: &Container, position: usize) -> impl Iterator<Item = Change> {
    let own = container.variables();
    let wanted = [
        (TOOL_OPTIONS, FLAGS, "under Fluid's default flags its heap keeps growing"),
        (MMAP_THRESHOLD, "1048576", "so that the buffers which it frees go back to the kernel"),
    ];
    let missing = wanted.into_iter().filter(move |(name, ..)| own.iter().all(|variable| variable.name != **name));
    missing.map(move |(name, value, why)| Change {
        edit: SpecEdit::AddVariable { container: position, name, value },
        reason: Reason::JvmFlags,
        difference: Difference {
            field: format!("{role} {name}"),
            is: None,
            should: Some(value.into()),
            why: why.into(),
        },
    })
}
