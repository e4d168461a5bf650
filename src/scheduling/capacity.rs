//! Whether any node is large enough for a container.

use crate::config::Config;
use crate::model::index::Index;
use crate::model::kind::Kind;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Resources, Side};
use crate::model::kubernetes::totals::COMPUTE;

/// A request that no node could ever meet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its {name} request {} is more than any node's allocatable, the largest being {}", request.readable(), largest.readable())]
pub struct TooLarge {
    name: &'static str,
    request: Quantity,
    largest: Quantity,
}

/// The most that any one node offers of each resource in [`COMPUTE`].
#[derive(Default)]
pub struct Capacity([Option<Quantity>; 2]);

impl Capacity {
    pub fn from_nodes(index: &Index, config: &Config) -> Self {
        // The largest node may be one that a selector hides.
        if !config.watch.is_complete(Kind::Node, "") {
            return Self::default();
        }
        let largest = |which: usize| index.nodes.values().filter_map(|node| node.allocatable[which]).max();
        Self([largest(0), largest(1)])
    }

    /// With no nodes known, everything fits.
    pub fn check(&self, resources: &Resources) -> Option<TooLarge> {
        COMPUTE.into_iter().zip(self.0).find_map(|(name, largest)| {
            let request = *resources[Side::Request].get(name).or(resources[Side::Limit].get(name))?;
            largest.filter(|largest| request > *largest).map(|largest| TooLarge { name, request, largest })
        })
    }
}
