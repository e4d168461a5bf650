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

pub fn needs_flags(config: &HeadroomConfig, runtime: &Runtime, role: Role) -> bool {
    let process = runtime.engine().map(|engine| &engine.part(role).process);
    config.jvm_flags && matches!(process, Some(Process::Jvm(jvm)) if jvm.has_fluids_flags)
}

/// Returns the change that gives a container the flags, unless it has the variable already.
pub fn add_flags(role: Role, container: &Container, position: usize) -> Option<Change> {
    container.variables().iter().all(|variable| variable.name != *TOOL_OPTIONS).then(|| Change {
        edit: SpecEdit::AddVariable { container: position, name: TOOL_OPTIONS, value: FLAGS },
        reason: Reason::JvmFlags,
        difference: Difference {
            field: format!("{role} {TOOL_OPTIONS}"),
            is: None,
            should: Some(FLAGS.into()),
            why: "under Fluid's default flags its heap keeps growing".into(),
        },
    })
}
