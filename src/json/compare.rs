//! Compares two JSON texts by value. Only the parts whose text differs are opened.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::read::parse;
use super::values::{List, Map, Text};

/// Each level rereads its text, so the depth is limited. Real pod templates are a third as deep.
const MAX_DEPTH: usize = 32;

/// Returns whether two values are equal, apart from key order, null members and whatever is at the path `except`.
pub fn same_except(left: &RawValue, right: &RawValue, except: &[&str]) -> bool {
    same_within(left.get(), right.get(), except, MAX_DEPTH)
}

fn same_within(left: &str, right: &str, except: &[&str], depth: usize) -> bool {
    if left == right || depth == 0 {
        return left == right;
    }
    let (Some(left_members), Some(right_members)) = (members(left), members(right)) else {
        // Two strings may differ only in their escapes.
        return matches!((parse::<Text>(left), parse::<Text>(right)), (Ok(left), Ok(right)) if left == right);
    };
    if left.starts_with('[') != right.starts_with('[') {
        return false;
    }
    let only_right = right_members.keys().filter(|key| !left_members.contains_key(*key));
    left_members.keys().chain(only_right).all(|key| {
        let except_below = match except {
            [last] if last == key => return true,
            [first, rest @ ..] if first == key => rest,
            _ => &[],
        };
        let both = left_members.get(key).zip(right_members.get(key));
        both.is_some_and(|(left, right)| same_within(left.get(), right.get(), except_below, depth - 1))
    })
}

/// Returns a value's text without whatever is at a path, in which `*` stands for any key. It is for hashing.
pub fn text_without(value: &RawValue, path: &[&str]) -> String {
    let (Some((step, rest)), Some(members)) = (path.split_first(), members(value.get())) else {
        return value.get().into();
    };
    let texts = members.iter().filter_map(|(key, member)| match (*step == "*" || step == key, rest) {
        (true, []) => None,
        (true, _) => Some(format!("{key}:{{{}}}", text_without(member, rest))),
        (false, _) => Some(format!("{key}:{member}")),
    });
    texts.collect::<Vec<_>>().join(",")
}

/// Returns the members of an object by key, or of an array by index, without the null ones.
fn members(text: &str) -> Option<BTreeMap<String, &RawValue>> {
    let mut members: BTreeMap<_, _> = if text.starts_with('{') {
        let map = parse::<Map<&RawValue>>(text).ok()?;
        map.iter().map(|(key, value)| (key.to_owned(), *value)).collect()
    } else if text.starts_with('[') {
        let list = parse::<List<&RawValue>>(text).ok()?;
        list.iter().enumerate().map(|(index, value)| (index.to_string(), *value)).collect()
    } else {
        return None;
    };
    members.retain(|_, value| value.get() != "null");
    Some(members)
}

/// Returns how many bytes a value takes as JSON.
pub fn printed_length(value: &impl serde::Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |text| text.len())
}
