//! How a request to the API server can fail.

use std::{error::Error as _, iter, time::Duration};

use http::StatusCode;

/// A server that asks for a longer wait than this is asked again anyway.
const MAX_RETRY_AFTER: Duration = Duration::from_mins(1);

/// A request that did not succeed. It is `Clone` because several reviews may share one read.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {}: {message}", code.as_u16())]
    Refused { code: StatusCode, message: String, retry_after: Option<Duration> },
    /// The request may or may not have taken effect.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
    #[error("cannot decode {0}")]
    Undecodable(String),
}

impl ApiError {
    pub fn timeout() -> Self {
        Self::Unanswered("timed out".into())
    }

    /// Returns whether the API server answered with this code.
    pub fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    /// Returns whether the same request may well succeed later, as after a 429, a 5xx or a timeout.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Refused { code, .. } => *code == StatusCode::TOO_MANY_REQUESTS || code.is_server_error(),
            Self::Unanswered(_) => true,
            Self::Undecodable(_) => false,
        }
    }

    /// Returns how long to wait before trying again. The jitter keeps replicas from coming back together.
    pub fn retry_delay(&self, backoff: Duration) -> Duration {
        let asked_for = if let Self::Refused { retry_after, .. } = self { *retry_after } else { None };
        asked_for.unwrap_or_default().min(MAX_RETRY_AFTER).max(backoff).mul_f64(1.0 + fastrand::f64() / 4.0)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            return Self::Refused { code, message: status.message, retry_after: None };
        }
        let root_cause = iter::successors(error.source(), |cause| (*cause).source()).last();
        Self::Unanswered(root_cause.map_or_else(|| error.to_string(), ToString::to_string))
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        kube::Error::BuildRequest(error).into()
    }
}
