//! The part of a pod spec that the sizing rules read.

use crate::json;
use crate::json::view::Spec;
use get_size2::GetSize;

/// The spec is kept as JSON, so that the loop sees it through the same view as admission does.
#[derive(Debug, PartialEq, Eq, GetSize)]
pub struct KeptSpec(Box<str>);

impl KeptSpec {
    pub fn from_spec(spec: &Spec) -> Self {
        Self(serde_json::to_string(spec).unwrap_or_default().into())
    }

    pub fn view(&self) -> Spec<'_> {
        // The text was written from a view, so it reads back.
        json::parse(&self.0).unwrap_or_default()
    }
}
