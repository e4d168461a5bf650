//! Whether an object can be named as an owner.

use crate::model::{edit::Owner, fluid::runtimes::runtime::Runtime, index::pod::Pod, kind::Key};

/// Naming this object as an owner would get its dependant deleted, or refused.
#[derive(Debug, thiserror::Error)]
pub enum UnusableOwner {
    #[error("{0} does not exist")]
    Missing(Key),
    #[error("{0} is being deleted")]
    Deleting(Key),
    #[error("{0} has no uid yet")]
    NoUid(Key),
}

pub fn pod(key: Key, found: Option<&Pod>) -> Result<Owner, UnusableOwner> {
    match found {
        None => Err(UnusableOwner::Missing(key)),
        Some(found) if found.handle.deleting => Err(UnusableOwner::Deleting(key)),
        Some(found) => with_uid(key, &found.handle.uid),
    }
}

pub fn runtime(key: Key, found: Option<&Runtime>) -> Result<Owner, UnusableOwner> {
    match found {
        None => Err(UnusableOwner::Missing(key)),
        Some(found) if found.deleting => Err(UnusableOwner::Deleting(key)),
        Some(found) => with_uid(key, &found.uid),
    }
}

fn with_uid(key: Key, uid: &str) -> Result<Owner, UnusableOwner> {
    if uid.is_empty() { Err(UnusableOwner::NoUid(key)) } else { Ok(Owner { key, uid: uid.into() }) }
}
