//! A container's requests and limits, by value.

use get_size2::GetSize;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Index, IndexMut};

use serde::Serialize;
use serde_json::value::RawValue;

use super::quantity::{Quantity, QuantityError};
use crate::json::view::Requirements;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";

/// One of the two halves of `resources`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub enum Side {
    Request,
    Limit,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Request, Self::Limit];

    pub fn other(self) -> Self {
        match self {
            Self::Request => Self::Limit,
            Self::Limit => Self::Request,
        }
    }

    /// Returns the word that messages use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Limit => "limit",
        }
    }

    /// Returns the key in a container's `resources`.
    pub fn field(self) -> &'static str {
        match self {
            Self::Request => "requests",
            Self::Limit => "limits",
        }
    }

    /// Returns this side's entries in `requirements`, as they are spelled.
    pub fn entries<'a>(
        self,
        requirements: Option<&'a Requirements<'a>>,
    ) -> impl Iterator<Item = (&'a str, &'a RawValue)> {
        let map = requirements.and_then(|both| match self {
            Self::Request => both.requests.as_ref(),
            Self::Limit => both.limits.as_ref(),
        });
        map.into_iter().flat_map(|map| map.iter().map(|(name, raw)| (name, *raw)))
    }

    /// Returns the value of one resource, if it is there and readable.
    pub fn value(self, requirements: Option<&Requirements>, name: &str) -> Option<Quantity> {
        let (_, raw) = self.entries(requirements).filter(|(key, _)| *key == name).last()?;
        Quantity::from_json(raw).ok()
    }
}

/// Holds a value for each resource name, once for requests and once for limits.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct Resources<T = Quantity>([BTreeMap<String, T>; 2]);

impl<T> Resources<T> {
    pub fn iter(&self) -> impl Iterator<Item = (Side, &str, &T)> {
        Side::BOTH.into_iter().flat_map(|side| self[side].iter().map(move |(name, value)| (side, &**name, value)))
    }
}

impl Resources {
    /// Reads the amounts that are quantities, and passes over any others.
    pub fn read(requirements: Option<&Requirements>) -> Self {
        let of_side = |side: Side| {
            side.entries(requirements).filter_map(move |(name, raw)| Some((side, name, Quantity::from_json(raw).ok()?)))
        };
        Side::BOTH.into_iter().flat_map(of_side).collect()
    }
}

impl<T> Default for Resources<T> {
    fn default() -> Self {
        Self([BTreeMap::new(), BTreeMap::new()])
    }
}

impl<'a, T> FromIterator<(Side, &'a str, T)> for Resources<T> {
    fn from_iter<I: IntoIterator<Item = (Side, &'a str, T)>>(entries: I) -> Self {
        let mut resources = Self::default();
        for (side, name, value) in entries {
            resources[side].insert(name.to_owned(), value);
        }
        resources
    }
}

impl<T> Index<Side> for Resources<T> {
    type Output = BTreeMap<String, T>;

    fn index(&self, side: Side) -> &Self::Output {
        &self.0[side as usize]
    }
}

impl<T> IndexMut<Side> for Resources<T> {
    fn index_mut(&mut self, side: Side) -> &mut Self::Output {
        &mut self.0[side as usize]
    }
}

/// A request or limit whose value is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, GetSize)]
#[error("{name} {} {written} {cause}", side.name())]
pub struct BadAmount {
    name: String,
    side: Side,
    written: String,
    cause: QuantityError,
}

/// What a runtime or a class says about a container's resources.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub enum Declared {
    Nothing,
    Values(Resources),
    Invalid(BadAmount),
}

impl Declared {
    /// A `requests` or `limits` key declares resources even when it is empty.
    pub fn read(requirements: Option<&Requirements>) -> Self {
        if requirements.is_none_or(|both| both.requests.is_none() && both.limits.is_none()) {
            return Self::Nothing;
        }
        let mut values = Resources::default();
        for side in Side::BOTH {
            for (name, raw) in side.entries(requirements) {
                match Quantity::from_json(raw) {
                    Ok(value) => _ = values[side].insert(name.into(), value),
                    Err(cause) => {
                        return Self::Invalid(BadAmount { name: name.into(), side, written: raw.to_string(), cause });
                    }
                }
            }
        }
        Self::Values(values)
    }
}

/// A quantity together with its spelling.
///
/// Spelling matters in a custom resource, which the API server does not normalise: changing
/// `1024Mi` to `1Gi` in a pod template restarts the pods.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Amount {
    /// Some object spells it this way.
    Written(Box<RawValue>),
    /// penstock worked it out.
    Derived(Quantity),
}

impl Amount {
    pub fn written(raw: &RawValue) -> Self {
        Self::Written(raw.to_owned())
    }

    /// Returns the value as the API server would store it. A finer one would look drifted for ever.
    pub fn value(&self) -> Option<Quantity> {
        let exact = match self {
            Self::Written(raw) => Quantity::from_json(raw).ok()?,
            Self::Derived(value) => *value,
        };
        Some(exact.rounded_up_to_milli())
    }
}

/// Two amounts are equal when writing one over the other would change no text.
impl PartialEq for Amount {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Written(own), Self::Written(other)) => own.get() == other.get(),
            (Self::Derived(own), Self::Derived(other)) => own == other,
            _ => false,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Written(raw) => f.write_str(raw.get().trim_matches('"')),
            Self::Derived(value) => fmt::Display::fmt(value, f),
        }
    }
}
