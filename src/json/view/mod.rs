//! The fields of pods and workloads that the rules read. Everything else is skipped unparsed.
//!
//! The views are hand-written because k8s-openapi's types would copy the whole object, and would lose its unknown
//! fields.

mod affinity;
mod kueue;
mod meta;
mod node;
mod object;
mod spec;
mod templates;

pub use affinity::{MatchExpression, NodeAffinity, PreferredTerm, Term};
pub use kueue::{PodSet, WorkloadView};
pub use meta::Meta;
pub use node::NodeView;
pub use object::{Object, template_spec};
pub use spec::{Container, Mount, Requirements, Spec, UpdateStrategy, Volume};
pub use templates::{PodTemplate, TemplateOwner};
