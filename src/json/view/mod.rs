//! The fields of pods and workloads that the rules read. Everything else is skipped unparsed.

mod affinity;
mod meta;
mod object;
mod spec;

pub use affinity::{MatchExpression, NodeAffinity, PreferredTerm, Term};
pub use meta::Meta;
pub use object::{Object, template_spec};
pub use spec::{Container, Mount, Requirements, Spec, UpdateStrategy, Volume};
