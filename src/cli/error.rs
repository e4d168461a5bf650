//! Why a command could not do its job. Each of these exits with 2.

use std::io;

use super::https::HttpsError;
use super::installed::InstalledError;
use crate::admission::review::BadReview;
use crate::cluster::connect::ConnectError;
use crate::cluster::error::ApiError;
use crate::config::error::ConfigError;
use crate::input::error::FileError;
use crate::json::Unreadable;
use crate::rules::facts::Lookup;
use crate::server::certificate::CertificateError;

/// A failure of a command. Each message names its own cause.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    File(#[from] FileError),
    /// The file was named by this flag.
    #[error("{flag} {source}")]
    FlagFile { flag: &'static str, source: FileError },
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("--namespace: {0:?} is not a namespace's name")]
    Namespace(String),
    #[error("{flag} {address}: {source}")]
    Bind { flag: &'static str, address: String, source: io::Error },
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error(transparent)]
    Connect(Box<ConnectError>),
    #[error("cannot reach the cluster: {0}")]
    Unreachable(ApiError),
    #[error("cannot read penstock's installation: {0}")]
    Installed(#[from] InstalledError),
    #[error("penstock's replicas with the earlier configuration are still running; run this again once they have gone")]
    StillRollingOut,
    #[error("cannot list {what}: {source}")]
    List { what: &'static str, source: ApiError },
    #[error("cannot read {lookup}: {source}; to work from files alone, pass --objects")]
    Read { lookup: Box<Lookup>, source: ApiError },
    #[error("{0} does not exist; check its name, and its namespace with -n")]
    NotFound(String),
    #[error("no kind of object in a namespace is called {0:?}")]
    UnknownKind(String),
    #[error("nothing could be checked; that takes these rights: {0}")]
    NoRights(String),
    #[error("cannot read {title}: {source}")]
    Get { title: String, source: ApiError },
    #[error("cannot read {title}: {source}")]
    Unreadable { title: String, source: Unreadable },
    #[error(transparent)]
    Review(#[from] BadReview),
    #[error(transparent)]
    Https(#[from] HttpsError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::SerializeError),
    #[error(transparent)]
    Base64(#[from] base64::DecodeError),
    #[error(transparent)]
    Patch(#[from] json_patch::PatchError),
}

impl From<ConnectError> for CommandError {
    fn from(error: ConnectError) -> Self {
        Self::Connect(error.into())
    }
}
