//! The node labels that refer to one dataset.

use super::keys;
use super::runtimes::kind::RuntimeKind;

/// Only a CacheRuntime's labels begin with these.
pub const PRESENCE_PREFIX: &str = "fluid.io/s-cache-";
pub const MEMORY_PREFIX: &str = "fluid.io/s-h-cache-m-";
pub const DISK_PREFIX: &str = "fluid.io/s-h-cache-d-";
pub const TOTAL_PREFIX: &str = "fluid.io/s-h-cache-t-";
pub const OWN_PREFIXES: [&str; 4] = [PRESENCE_PREFIX, MEMORY_PREFIX, DISK_PREFIX, TOTAL_PREFIX];

/// The identity of a label that refers to one dataset.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Label {
    /// The key names the dataset.
    Keyed(String),
    /// The key is always `fluid_exclusive`, and this value names the dataset.
    Exclusive(String),
}

impl Label {
    pub fn parse(key: &str, value: &str) -> Self {
        if key == keys::EXCLUSIVE { Self::Exclusive(value.into()) } else { Self::Keyed(key.into()) }
    }

    pub fn key(&self) -> &str {
        match self {
            Self::Keyed(key) => key,
            Self::Exclusive(_) => keys::EXCLUSIVE,
        }
    }

    /// Returns the `<namespace>-<name>` or uid in a label that datasets of every runtime kind have.
    pub fn dataset(&self) -> String {
        match self {
            Self::Keyed(key) => key.strip_prefix(keys::CACHE_PREFIX).unwrap_or_default().into(),
            Self::Exclusive(value) => value.replace('_', "-"),
        }
    }

    /// Returns the `<namespace>-<name>` or uid that the label most likely refers to, whichever kind of runtime wrote
    /// it.
    pub fn dataset_id(&self) -> Option<String> {
        let whole = Some(self.dataset()).filter(|whole| !whole.is_empty())?;
        let infixes = RuntimeKind::ALL.into_iter().map(|kind| kind.traits().runtime_type).flat_map(|kind| {
            [format!("{kind}-"), format!("h-{kind}-m-"), format!("h-{kind}-d-"), format!("h-{kind}-t-")]
        });
        let mut suffixes =
            infixes.filter_map(|infix| self.key().strip_prefix(keys::CACHE_PREFIX)?.strip_prefix(&infix));
        Some(suffixes.next().map_or(whole, Into::into))
    }

    /// Returns the `<namespace>-<name>` or uid in a label that only a CacheRuntime has.
    pub fn own_suffix(&self) -> Option<&str> {
        OWN_PREFIXES.iter().find_map(|prefix| self.key().strip_prefix(prefix))
    }
}

/// Returns whether a dataset's id is a uid, which Fluid uses for a name that is too long for a label.
pub fn is_uid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}
