//! One thing that is broken between a pod and its data.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::kind::Key;
use crate::model::text::Message;

/// `-o json` prints these keys.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fault {
    /// Users match on this.
    pub part: Part,
    /// Nothing can be read through the cache. Any other fault only makes reads slower.
    pub stops_reads: bool,
    pub detail: Message,
    /// What a command has found in the `sources`.
    pub evidence: Vec<Message>,
    /// This is empty if no remedy follows from the cause.
    pub remedy: Message,
    #[serde(skip)]
    pub sources: Vec<Source>,
    /// The mount is surely dead, and its FUSE container has been running again since this time.
    #[serde(skip)]
    pub new_mount_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Runtime,
    Master,
    Worker,
    Claim,
    Fuse,
    Mount,
}

impl From<Role> for Part {
    fn from(role: Role) -> Self {
        match role {
            Role::Master => Self::Master,
            Role::Worker => Self::Worker,
            Role::Client => Self::Fuse,
        }
    }
}

/// Where more is said of a fault. No watch has these, so only the commands read them.
#[derive(Clone)]
pub enum Source {
    /// The latest Warning Event about an object.
    Events(Key),
    /// An error at the end of a container's log.
    Log { pod: Key, container: String, is_previous: bool },
    /// The Deployments of Fluid's controllers, for Datasets and for this kind.
    Controllers(RuntimeKind),
}

impl Fault {
    pub fn stopping(part: Part, detail: Message) -> Self {
        Self {
            part,
            stops_reads: true,
            detail,
            evidence: Vec::new(),
            remedy: Message::default(),
            sources: Vec::new(),
            new_mount_since: None,
        }
    }

    pub fn stopping_if(self, stops_reads: bool) -> Self {
        Self { stops_reads, ..self }
    }

    pub fn with_remedy(self, remedy: impl Into<Message>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    pub fn see(mut self, source: Source) -> Self {
        self.sources.push(source);
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.remedy.is_empty() { f.write_str(&self.detail) } else { write!(f, "{}. {}", self.detail, self.remedy) }
    }
}
