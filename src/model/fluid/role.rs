//! The three parts of a cache.

use get_size2::GetSize;
use std::fmt;

use serde::Deserialize;

/// The job that a component does in its cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, GetSize)]
pub enum Role {
    /// The master keeps the cache's metadata.
    Master,
    /// A worker holds cached data.
    Worker,
    /// The client serves the mounts of the pods on its node, through FUSE.
    Client,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Master, Self::Worker, Self::Client];

    pub fn name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Worker => "worker",
            Self::Client => "client",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An object with a key for each role, as in a runtime's spec and a class's topology.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct PerRole<T> {
    master: Option<T>,
    worker: Option<T>,
    client: Option<T>,
}

impl<T> PerRole<T> {
    pub fn get(&self, role: Role) -> Option<&T> {
        match role {
            Role::Master => self.master.as_ref(),
            Role::Worker => self.worker.as_ref(),
            Role::Client => self.client.as_ref(),
        }
    }
}
