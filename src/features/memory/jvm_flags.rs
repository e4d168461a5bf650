//! The flags that keep a worker's JVM from growing without need.
//!
//! Fluid lets the heap grow to 12G. The parallel collector then takes more and more of that, to collect less often,
//! although a worker's buffers all die young. `docs/reference/performance.md` has the measurements.

use crate::config::checks::HeadroomConfig;
use crate::json::view::Container;
use crate::model::edit::SpecEdit;
use crate::model::fluid::component::Component;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::engine::Process;
use crate::model::fluid::runtimes::jvm;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::rules::difference::Difference;
use crate::rules::reason::Reason;
use crate::rules::verdict::SpecChange;

/// None of these caps the heap, which could end in an `OutOfMemoryError` that no kubelet sees. None chooses a
/// collector either, since a JVM that is given two does not start.
const FLAGS: &str = "-Xms512m -Xmn256m -XX:-UseAdaptiveSizePolicy";
/// Unless this is set, glibc comes to keep freed buffers of up to 32 MiB, and a worker with slow readers frees many.
const MMAP_THRESHOLD: &str = "MALLOC_MMAP_THRESHOLD_";

pub fn needs_flags(config: &HeadroomConfig, runtime: &Runtime, role: Role) -> bool {
    let process = runtime.engine().map(|engine| &engine.part(role).process);
    config.jvm_flags && matches!(process, Some(Process::Jvm(jvm)) if jvm.has_fluids_flags)
}

/// Returns the changes that give a worker's container the flags and the threshold, unless it sets them itself.
///
/// The flags go into the variable that Fluid's ConfigMap sets, and the kubelet expands the reference to it. Setting
/// `JAVA_TOOL_OPTIONS` would replace any value that the image has.
pub fn add_variables(component: &Component, container: &Container, position: usize) -> Vec<SpecChange> {
    let add = |name, value: String, why: &str| SpecChange {
        edit: SpecEdit::AddVariable { container: position, name, value: value.clone() },
        reason: Reason::JvmFlags,
        difference: Difference {
            field: format!("{} {name}", component.role),
            is: None,
            should: Some(value),
            why: why.into(),
        },
    };
    let mut changes = Vec::new();
    if let Some(name) = component.kind.jvm_variable()
        && container.env_from.is_some()
        && !jvm::sets_flags(container, name)
    {
        changes.push(add(name, format!("{FLAGS} $({name})"), "under Fluid's default flags its heap keeps growing"));
    }
    if container.variables().iter().all(|variable| variable.name != *MMAP_THRESHOLD) {
        changes.push(add(MMAP_THRESHOLD, "1048576".into(), "so that the buffers which it frees go back to the kernel"));
    }
    changes
}
