//! One field that is not what it should be.

use std::fmt;

use serde::Serialize;

use crate::model::fluid::role::Role;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::Side;

/// A field's present and proper values, in words. `drift -o json` prints these keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub field: String,
    pub is: Option<String>,
    #[serde(rename = "shouldBe")]
    pub should: Option<String>,
    pub why: String,
}

impl Difference {
    /// Describes a component's memory request or limit or, with no side, its memory as a whole.
    pub fn memory(role: Role, side: Option<Side>, is: Option<Quantity>, should: Option<Quantity>, why: String) -> Self {
        let field = side.map_or_else(|| format!("{role} memory"), |side| format!("{role} memory {}", side.name()));
        let [is, should] = [is, should].map(|amount| amount.map(|amount| amount.to_string()));
        Self { field, is, should, why }
    }

    /// Describes the difference as [`fmt::Display`] does, or gives only the cause where there are no values.
    pub fn describe(&self) -> String {
        if self.is.is_none() && self.should.is_none() {
            format!("{}: {}", self.field, self.why)
        } else {
            self.to_string()
        }
    }

    /// Returns the present and the proper value for people. Sizes are rounded, unless they would then look the same.
    pub fn readable(&self) -> [Option<String>; 2] {
        let exact = [self.is.clone(), self.should.clone()];
        let is_size = self.field.contains("memory");
        let round = |value: String| {
            let rounded = value.parse().ok().map(Quantity::readable).filter(|text| is_size && text.starts_with('~'));
            rounded.unwrap_or(value)
        };
        let rounded = exact.clone().map(|value| value.map(round));
        if rounded[0] == rounded[1] { exact } else { rounded }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [is, should] = self.readable().map(|value| value.unwrap_or_else(|| "unset".into()));
        write!(f, "{} {is} -> {should} ({})", self.field, self.why)
    }
}
