//! Which part of which runtime an object is.

use super::keys;
use super::role::Role;
use super::runtimes::kind::RuntimeKind;
use crate::json::view::Meta;
use get_size2::GetSize;

/// One role of one runtime, such as the worker of the CacheRuntime `demo`.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct Component {
    pub kind: RuntimeKind,
    pub runtime: String,
    pub role: Role,
}

impl Component {
    /// Reads the two labels that Fluid puts on a CacheRuntime's workloads and pods.
    pub fn from_cache_runtime_labels(meta: &Meta) -> Option<Self> {
        let runtime = meta.label(keys::RUNTIME_NAME)?;
        let suffix = meta.label(keys::COMPONENT_NAME)?.strip_prefix(runtime)?.strip_prefix('-')?;
        let role = Role::ALL.into_iter().find(|role| role.name() == suffix)?;
        Some(Self { kind: RuntimeKind::Cache, runtime: runtime.into(), role })
    }

    /// Reads the labels that Fluid's charts put on the workloads and pods of the other kinds.
    pub fn from_engine_labels(meta: &Meta) -> Option<Self> {
        let label = meta.label(keys::ROLE)?;
        let (kind, role, _) = engine_roles().find(|(.., known)| known == label)?;
        // Alluxio's own chart has the same roles. EFC has no such chart, and Fluid leaves its mark off some of its
        // pods.
        let is_fluids = kind == RuntimeKind::Efc || meta.label(keys::MANAGED_BY) == Some("fluid");
        is_fluids.then_some(Self { kind, runtime: meta.label(keys::RELEASE)?.into(), role })
    }
}

/// Returns each `role` label of their pods, with what it stands for.
pub fn engine_roles() -> impl Iterator<Item = (RuntimeKind, Role, String)> {
    let of_kind =
        |kind: RuntimeKind| Role::ALL.into_iter().filter_map(move |role| Some((kind, role, kind.role_label(role)?)));
    RuntimeKind::ALL.into_iter().flat_map(of_kind)
}
