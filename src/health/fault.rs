//! One thing that is broken on the path of a read, and what to do about it.

use std::fmt;

use serde::Serialize;

use crate::model::text::Message;

/// `-o json` prints these keys.
#[derive(Clone, Serialize)]
pub struct Fault {
    /// Users match on this.
    pub part: Part,
    /// Nothing can be read through the cache. Any other fault only makes reads slower.
    #[serde(rename = "stopsReads")]
    pub stops_reads: bool,
    pub detail: Message,
    pub remedy: Message,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Runtime,
    Master,
    Worker,
    Fuse,
    Mount,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.detail, self.remedy)
    }
}
