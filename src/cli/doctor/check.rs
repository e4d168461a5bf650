//! The result of one check.

use crate::cli::installed::InstalledError;
use crate::cluster::error::ApiError;

pub const INSTALL: &str =
    "install penstock with the chart or, once cert-manager runs, with `kubectl apply -k manifests`";
pub const MORE_RIGHTS: &str = "run doctor as a user who may read this";

/// Why a check did not pass.
#[derive(Clone)]
pub enum Problem {
    Fault {
        what: String,
        remedy: String,
    },
    /// Nothing is wrong with the installation, but this limits what it can do.
    Caution(String),
    /// The check with this name failed, which leaves nothing for this one to look at.
    Blocked(&'static str),
}

/// What was found to be right, in words, or the problem.
pub type Check<T = String> = Result<T, Problem>;

pub fn fault<T>(what: impl Into<String>, remedy: impl Into<String>) -> Check<T> {
    Err(Problem::Fault { what: what.into(), remedy: remedy.into() })
}

impl From<InstalledError> for Problem {
    fn from(error: InstalledError) -> Self {
        let remedy = match error {
            InstalledError::Api(error) => return error.into(),
            InstalledError::Forbidden => MORE_RIGHTS,
            InstalledError::Several(_) => "keep one installation",
            InstalledError::NoConfig(_) => INSTALL,
            InstalledError::IndirectSelector => "give it a plain value, so that it can be checked",
            InstalledError::File(_) | InstalledError::Config(_) => "correct it; no new pod can start",
        };
        Self::Fault { what: error.to_string(), remedy: remedy.into() }
    }
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        Self::Fault { what: format!("cannot check: {error}"), remedy: MORE_RIGHTS.into() }
    }
}
