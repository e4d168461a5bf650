//! Which part of which CacheRuntime an object is.

use std::fmt;

use super::{
    keys,
    kind::{Key, Kind, group_of},
    view::Meta,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    Worker,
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Component {
    pub runtime: String,
    pub role: Role,
}

impl Component {
    pub fn of(meta: &Meta) -> Option<Self> {
        let runtime = meta.label(keys::RUNTIME_NAME)?;
        let suffix = meta.label(keys::COMPONENT_NAME)?.strip_prefix(runtime)?.strip_prefix('-')?;
        let role = Role::ALL.into_iter().find(|role| role.name() == suffix)?;
        Some(Self { runtime: runtime.into(), role })
    }
}

/// The workload that controls a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controller {
    pub key: Key,
    /// Unknown for a Deployment, which the pod names only through its ReplicaSet.
    uid: Option<String>,
}

impl Controller {
    pub fn of(namespace: &str, pod: &Meta) -> Option<Self> {
        let owner = pod.controller()?;
        let group = group_of(&owner.api_version);
        if group == "apps" && owner.kind == *"ReplicaSet" {
            // A Deployment names its ReplicaSets <name>-<hash>, which saves watching them all.
            let (name, _hash) = owner.name.rsplit_once('-')?;
            return Some(Self { key: Key::new(Kind::Deployment, namespace, name), uid: None });
        }
        let key = Key::new(Kind::workload(group, &owner.kind)?, namespace, &owner.name);
        Some(Self { key, uid: Some(owner.uid.to_string()) })
    }

    /// False for a namesake that replaced the pod's workload.
    pub fn has_uid(&self, uid: &str) -> bool {
        uid.is_empty() || self.uid.as_ref().is_none_or(|own| own == uid)
    }
}
