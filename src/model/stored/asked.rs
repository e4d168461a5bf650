//! The requests and limits that penstock has set on a running pod. It takes back no others.

use get_size2::GetSize;
use std::collections::BTreeSet;

use crate::json::view::Meta;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::Side;
use crate::model::well_known;

/// A longer annotation was not written by penstock.
const MAX_BYTES: usize = 512;

/// The annotation `penstock.dev/asked`, such as `limits.cpu=4,requests.memory=9Gi`.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct Asked(Box<str>);

impl Asked {
    pub fn from_annotation(pod: &Meta) -> Self {
        Self(
            pod.annotation(well_known::ASKED)
                .filter(|text| text.len() <= MAX_BYTES)
                .as_deref()
                .unwrap_or_default()
                .into(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, side: Side, name: &str, value: Quantity) -> bool {
        let key = format!("{}.{name}=", side.field());
        self.0.split(',').any(|entry| entry.strip_prefix(&key).is_some_and(|text| text.parse() == Ok(value)))
    }

    pub fn to_annotation(&self) -> String {
        self.0.to_string()
    }
}

impl<'a> FromIterator<(Side, &'a str, Quantity)> for Asked {
    fn from_iter<I: IntoIterator<Item = (Side, &'a str, Quantity)>>(values: I) -> Self {
        let entries: BTreeSet<_> =
            values.into_iter().map(|(side, name, value)| format!("{}.{name}={value}", side.field())).collect();
        Self(Vec::from_iter(entries).join(",").into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_is_stable() {
        let cpu = Quantity::thousandths(4000);
        let memory = Quantity::mebibytes(9216);
        let asked = Asked::from_iter([(Side::Request, "memory", memory), (Side::Limit, "cpu", cpu)]);
        assert_eq!(asked.to_annotation(), "limits.cpu=4,requests.memory=9Gi");
        assert!(asked.contains(Side::Request, "memory", memory) && !asked.contains(Side::Limit, "memory", memory));
    }
}
