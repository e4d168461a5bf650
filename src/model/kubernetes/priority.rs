//! What is kept of a PriorityClass.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct PriorityClass {
    pub value: i32,
}
