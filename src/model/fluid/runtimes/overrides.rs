//! What a runtime's owner asks of penstock, through its annotations.

use get_size2::GetSize;
use serde::Deserialize;

use crate::json::view::Meta;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::well_known;

/// An annotation may approve this many revisions at once.
const MAX_APPROVALS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, GetSize)]
#[serde(rename_all = "camelCase")]
pub enum RestartPolicy {
    Always,
    /// A restart waits until no unfinished pod mounts its dataset.
    WhenIdle,
    OnApproval,
}

/// The value of an optional annotation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, GetSize)]
pub enum Setting<T> {
    #[default]
    Unset,
    Set(T),
    Malformed,
}

impl<T> Setting<T> {
    fn read(meta: &Meta, key: &str, parse: impl FnOnce(&str) -> Option<T>) -> Self {
        meta.annotation(key).map_or(Self::Unset, |text| parse(text.trim()).map_or(Self::Malformed, Self::Set))
    }
}

/// The revisions that the annotation `penstock.dev/approve` lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct Approvals(Vec<String>);

impl Approvals {
    pub fn from_annotation(meta: &Meta) -> Self {
        let listed = meta.annotation(well_known::APPROVE).unwrap_or_default();
        // Anything else could not be a revision, and is not worth keeping or printing.
        let is_revision = |word: &&str| word.len() == 16 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        Self(listed.rsplit([',', ' ']).filter(is_revision).take(MAX_APPROVALS).map(Into::into).collect())
    }

    pub fn contains(&self, revision: &str) -> bool {
        self.0.iter().any(|approved| approved == revision)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// A runtime's own settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct Overrides {
    pub restart: Setting<RestartPolicy>,
    pub headroom: Setting<Quantity>,
    pub approvals: Approvals,
}

impl Overrides {
    pub fn from_annotations(meta: &Meta) -> Self {
        Self {
            restart: Setting::read(meta, well_known::RESTART, |text| serde_json::from_value(text.into()).ok()),
            headroom: Setting::read(meta, well_known::HEADROOM, |text| {
                text.parse().ok().filter(|size: &Quantity| size.is_byte_count())
            }),
            approvals: Approvals::from_annotation(meta),
        }
    }

    /// A mistyped policy was surely meant to hold restarts back, so it holds them all.
    pub fn restart_policy(&self, default: RestartPolicy) -> RestartPolicy {
        match self.restart {
            Setting::Unset => default,
            Setting::Set(policy) => policy,
            Setting::Malformed => RestartPolicy::OnApproval,
        }
    }
}
