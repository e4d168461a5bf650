//! One field that is not what it should be.

use std::fmt;

use serde::Serialize;

/// A field's present and proper values, in words. `drift -o json` prints these keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub field: String,
    pub is: Option<String>,
    #[serde(rename = "shouldBe")]
    pub should: Option<String>,
    pub why: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is = self.is.as_deref().unwrap_or("unset");
        let should = self.should.as_deref().unwrap_or("unset");
        write!(f, "{} {is} -> {should} ({})", self.field, self.why)
    }
}
