//! Which part of which CacheRuntime an object is.

use std::fmt;

use serde::Deserialize;

use super::keys;
use crate::json::view::Meta;

/// The job that a component does in its cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It keeps the cache's metadata.
    Master,
    /// It holds cached data.
    Worker,
    /// It serves the mounts of the pods on its node.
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

/// One role of one CacheRuntime, such as the worker of `demo`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Component {
    pub runtime: String,
    pub role: Role,
}

impl Component {
    /// Reads the two labels that Fluid puts on a component's workload and pods.
    pub fn of(meta: &Meta) -> Option<Self> {
        let runtime = meta.label(keys::RUNTIME_NAME)?;
        let suffix = meta.label(keys::COMPONENT_NAME)?.strip_prefix(runtime)?.strip_prefix('-')?;
        let role = Role::ALL.into_iter().find(|role| role.name() == suffix)?;
        Some(Self { runtime: runtime.into(), role })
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
