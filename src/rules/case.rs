//! Everything that a rule may look at.

use super::{cache_part::CachePart, facts::Facts, subject::Subject};
use crate::config::Config;

/// What is known besides the object itself.
pub struct Context<'a> {
    pub config: &'a Config,
    pub facts: &'a Facts<'a>,
    pub source: Source,
}

/// Where the facts come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// penstock serves a cluster, so work can be left to its loop.
    Cluster,
    /// It serves from files, and no loop will follow up.
    Offline,
    /// It shows what a cluster with this configuration would do.
    Preview,
}

/// One object, with its context.
pub struct Case<'a> {
    pub context: &'a Context<'a>,
    pub subject: &'a Subject<'a>,
    /// This is set if the object is a cache's pod, or a workload of a CacheRuntime.
    pub cache_part: Option<CachePart>,
}
