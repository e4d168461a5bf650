//! How a request to the API server can fail.

use std::error::Error as _;
use std::iter;
use std::time::Duration;

use http::StatusCode;
use kube::core::Status;
use kube::core::response::StatusDetails;

/// A server that asks for a longer wait than this is asked again anyway.
const MAX_RETRY_AFTER: Duration = Duration::from_mins(1);

/// A request that did not succeed. It is `Clone` because several reviews may share one read.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {}: {}", status.code, status.message)]
    Refused { status: Box<Status>, retry_after: Option<Duration> },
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
    pub fn is(&self, code: StatusCode) -> bool {
        matches!(self, Self::Refused { status, .. } if status.code == code)
    }

    /// Returns whether the same request may well succeed later, as after a 429, a 5xx or a timeout.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Refused { status, .. } => status.code == StatusCode::TOO_MANY_REQUESTS || status.code >= 500,
            Self::Unanswered(_) => true,
            Self::Undecodable(_) => false,
        }
    }

    /// Returns whether a write was turned down for what it is, and not for an outage, an expired token or a race.
    pub fn is_refusal(&self) -> bool {
        !self.is_retryable() && !self.is_race() && !self.is(StatusCode::UNAUTHORIZED)
    }

    /// Returns whether the object was changed or deleted since it was read.
    pub fn is_race(&self) -> bool {
        self.is(StatusCode::CONFLICT) || self.is(StatusCode::NOT_FOUND)
    }

    /// Returns whether the API server has no such resource or subresource. For a missing object it gives the name.
    pub fn is_unknown_resource(&self) -> bool {
        self.is(StatusCode::NOT_FOUND) && self.details().is_none_or(|details| details.name.is_empty())
    }

    /// Returns whether the API server's own validation failed. An admission policy may answer 422 too, with no field.
    pub fn is_invalid_field(&self) -> bool {
        let names_a_field = |details: &StatusDetails| details.causes.iter().any(|cause| !cause.field.is_empty());
        self.is(StatusCode::UNPROCESSABLE_ENTITY) && self.details().is_some_and(names_a_field)
    }

    /// Returns how long to wait before trying again. The jitter keeps replicas from coming back together.
    pub fn retry_delay(&self, backoff: Duration) -> Duration {
        let asked_for = if let Self::Refused { retry_after, .. } = self { *retry_after } else { None };
        asked_for.unwrap_or_default().min(MAX_RETRY_AFTER).max(backoff).mul_f64(1.0 + fastrand::f64() / 4.0)
    }

    fn details(&self) -> Option<&StatusDetails> {
        if let Self::Refused { status, .. } = self { status.details.as_ref() } else { None }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return Self::Refused { status, retry_after: None };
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
