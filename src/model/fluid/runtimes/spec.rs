//! What the rules need from a runtime's spec, in one shape for every kind.

use crate::model::{
    fluid::{
        component::Role,
        tiers::{BadTier, Tiers},
    },
    kubernetes::{expression::Expression, resources::Declared},
};

/// The settings of one runtime.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuntimeSpec {
    /// The FUSE client, which serves the mounts, runs only on nodes that meet all of these.
    pub fuse_selector: Vec<Expression>,
    /// Only a CacheRuntime has this.
    pub cache: Option<Box<CacheSpec>>,
}

/// A CacheRuntime's class, and what it sets for each component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheSpec {
    pub class: String,
    pub(super) components: [ComponentSpec; 3],
}

/// What a CacheRuntime sets for one component.
#[derive(Clone, Debug, PartialEq, Eq)]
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
