//! The result of one check.

use crate::cluster::error::ApiError;

/// Why a check did not pass.
#[derive(Clone)]
pub enum Problem {
    Fault {
        what: String,
        remedy: String,
    },
    /// The check with this name failed, which leaves nothing for this one to look at.
    Blocked(&'static str),
}

/// What was found to be right, in words, or the problem.
pub type Check<T = String> = Result<T, Problem>;

pub fn fault<T>(what: impl Into<String>, remedy: impl Into<String>) -> Check<T> {
    Err(Problem::Fault { what: what.into(), remedy: remedy.into() })
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        Self::Fault { what: format!("cannot check: {error}"), remedy: "run doctor as a user who may read this".into() }
    }
}
