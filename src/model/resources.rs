//! A container's requests and limits, by value.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
};

use serde_json::value::RawValue;

use super::{quantity::Quantity, view::Requirements};

pub const MEMORY: &str = "memory";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Request,
    Limit,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Request, Self::Limit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Limit => "limit",
        }
    }

    pub fn field(self) -> &'static str {
        match self {
            Self::Request => "requests",
            Self::Limit => "limits",
        }
    }

    /// This side's entries in `requirements`, as they are spelled.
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

    /// The value of one resource, if it is there and readable.
    pub fn value(self, requirements: Option<&Requirements>, name: &str) -> Option<Quantity> {
        let (_, raw) = self.entries(requirements).filter(|(key, _)| *key == name).last()?;
        Quantity::from_json(raw).ok()
    }
}

/// Something per resource name, for requests and for limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resources<T = Quantity>([BTreeMap<String, T>; 2]);

impl<T> Resources<T> {
    pub fn iter(&self) -> impl Iterator<Item = (Side, &str, &T)> {
        Side::BOTH.into_iter().flat_map(|side| self[side].iter().map(move |(name, value)| (side, &**name, value)))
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

/// What a runtime or class declares: nothing, resources, or the reason they cannot be used.
pub type Declared = Result<Option<Resources>, String>;

/// A `requests` or `limits` key declares resources even when it is empty.
pub fn declared(requirements: Option<&Requirements>) -> Declared {
    if requirements.is_none_or(|both| both.requests.is_none() && both.limits.is_none()) {
        return Ok(None);
    }
    let entries = Side::BOTH.into_iter().flat_map(|side| {
        side.entries(requirements).map(move |(name, raw)| match Quantity::from_json(raw) {
            Ok(value) => Ok((side, name, value)),
            Err(error) => Err(format!("{name} {} {raw} {error}", side.name())),
        })
    });
    entries.collect::<Result<_, _>>().map(Some)
}
