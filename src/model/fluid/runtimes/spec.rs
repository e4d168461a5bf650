//! What the rules need from a runtime's spec, in one shape for every kind.

use super::engine::EngineSpec;
use crate::json::{Map, Text, Unreadable};
use crate::model::fluid::role::Role;
use crate::model::fluid::tiers::{BadTier, Tiers};
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::resources::{Declared, Resources};
use get_size2::GetSize;

/// A FUSE client's node selector may hold this much text. Real ones have a few entries.
pub const MAX_SELECTOR_BYTES: usize = 8 << 10;

/// What is particular to one kind of runtime.
pub struct RuntimeTraits {
    /// The value of the object's `kind`.
    pub name: &'static str,
    pub plural: &'static str,
    /// A Dataset's status and the labels on cache nodes call the kind by this name.
    pub runtime_type: &'static str,
    /// The kind's pods have the label `role: <this>-master`, `-worker` or `-fuse`, which also names their container.
    pub role_prefix: Option<&'static str>,
    /// A worker's volume whose name begins with one of these was made by Fluid for a level, with its quota as its size.
    pub tier_volumes: &'static [&'static str],
    /// Fluid's chart makes the runtime the owner of its workloads.
    pub owns_workloads: bool,
    /// Reads the spec out of a runtime's JSON.
    pub read_spec: fn(&str) -> Result<RuntimeSpec, Unreadable>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct RuntimeSpec {
    pub fuse_selector: FuseSelector,
    pub sizing: Sizing,
    /// The components' requests and limits as the runtime writes them.
    /// The list is empty for a CacheRuntime, whose `sizing` has all its resources.
    pub declared: Box<[(Role, Resources)]>,
}

/// The nodes on which a runtime's FUSE client, which serves the mounts, may run.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub enum FuseSelector {
    /// A node must meet all of these.
    Requires(Vec<Expression>),
    /// The selector is beyond [`MAX_SELECTOR_BYTES`], and was not kept.
    TooLarge,
}

impl Default for FuseSelector {
    fn default() -> Self {
        Self::Requires(Vec::new())
    }
}

impl FuseSelector {
    pub(super) fn read(node_selector: &Map<Text>) -> Self {
        // Each entry costs a patch about this much besides its key and value.
        const OVERHEAD: usize = 40;
        if node_selector.iter().map(|(key, value)| key.len() + value.len() + OVERHEAD).sum::<usize>()
            > MAX_SELECTOR_BYTES
        {
            return Self::TooLarge;
        }
        Self::Requires(node_selector.iter().map(|(key, value)| Expression::equals(key.into(), value)).collect())
    }
}

/// How a runtime's memory is worked out.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub enum Sizing {
    /// The runtime has no spec.
    #[default]
    Nothing,
    /// A CacheRuntime's tiers are added to its components' resources.
    Components(Box<CacheSpec>),
    /// The other kinds count their tiers inside the limit, which must leave headroom above them.
    Engine(Box<EngineSpec>),
}

/// A CacheRuntime's class, and what it sets for each component.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct CacheSpec {
    pub class: String,
    pub(super) components: [ComponentSpec; 3],
}

/// What a CacheRuntime sets for one component.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct ComponentSpec {
    pub disabled: bool,
    pub resources: Declared,
    pub tiers: Result<Tiers, BadTier>,
}

impl CacheSpec {
    pub fn component(&self, role: Role) -> &ComponentSpec {
        &self.components[role as usize]
    }
}
