//! What can be wrong with a configuration.

use crate::model::kubernetes::selector::SelectorError;

/// A fault in a configuration. The message names the key.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("expected keys such as mode or affinity at the top level")]
    NotAMapping,
    /// A key is unknown, or its value has the wrong type.
    #[error(transparent)]
    Shape(#[from] serde_path_to_error::Error<serde_json::Error>),
    #[error("{key}: {fault}")]
    Invalid { key: String, fault: KeyFault },
}

/// What is wrong with a value that has the right type.
#[derive(Debug, thiserror::Error)]
pub enum KeyFault {
    #[error("must be at least 1; for no repairs, set repair.mode")]
    NoRollouts,
    #[error("{0:?} is not a scheduler's name")]
    NotAScheduler(String),
    #[error("{0:?} is not a valid name")]
    NotAName(String),
    #[error("{0:?} is not a namespace's name")]
    NotANamespace(String),
    #[error("{0:?} is not a label key")]
    NotALabelKey(String),
    #[error("{0} is listed twice")]
    Repeated(String),
    #[error("{0} is not from 1 to 100")]
    Weight(i64),
    #[error("unknown resource, expected one of {}", .known.join(", "))]
    UnknownResource { known: Vec<&'static str> },
    #[error(transparent)]
    LabelSelector(SelectorError),
    #[error("expected field=value or field!=value, found {0:?}")]
    FieldSelector(String),
}

impl KeyFault {
    /// Names the key that has this fault.
    pub fn at(self, key: impl Into<String>) -> ConfigError {
        ConfigError::Invalid { key: key.into(), fault: self }
    }
}
