//! Cuts `metadata.managedFields` out of a review before it is parsed.
//!
//! No rule reads it, yet it is half of a typical review, and made of short strings that serde skips
//! one at a time. It has hardly any square brackets, so its end can be found at the speed of `memchr`.

use std::{borrow::Cow, sync::LazyLock};

use memchr::{memchr_iter, memchr2_iter, memmem::Finder};

/// The rest is copied, so a larger body is left as it is.
const MAX_BODY: usize = 256 << 10;

/// The same review for every rule's purposes. Anything but the API server's compact JSON passes through.
pub fn trim(body: &[u8]) -> Cow<'_, [u8]> {
    static FIELD: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""managedFields":["#));
    static SPEC: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""spec""#));
    // Inside a spec it is part of a template, which is compared, or of a term, which may be copied.
    let found = Some(body).filter(|body| body.len() <= MAX_BODY).and_then(|body| FIELD.find(body));
    let start = found.filter(|at| SPEC.find(&body[..*at]).is_none()).map(|at| at + FIELD.needle().len());
    match start.and_then(|start| Some((start, start + array_length(&body[start..])?))) {
        Some((start, end)) => [&body[..start], &body[end..]].concat().into(),
        None => body.into(),
    }
}

/// Where the array that is open at the start of `json` closes.
fn array_length(json: &[u8]) -> Option<usize> {
    let (mut depth, mut in_string, mut from) = (0_usize, false, 0);
    for at in memchr2_iter(b'[', b']', json) {
        in_string ^= has_odd_quotes(&json[from..at]);
        from = at;
        match json[at] {
            _ if in_string => {}
            b'[' => depth += 1,
            _ if depth == 0 => return Some(at),
            _ => depth -= 1,
        }
    }
    None
}

/// Not counting escaped ones.
fn has_odd_quotes(json: &[u8]) -> bool {
    let (mut quotes, mut escaped_until) = (memchr_iter(b'"', json).count(), 0);
    for at in memchr_iter(b'\\', json) {
        if at >= escaped_until {
            escaped_until = at + 2;
            quotes -= usize::from(json.get(at + 1) == Some(&b'"'));
        }
    }
    quotes % 2 == 1
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn awkward() -> impl Strategy<Value = Value> {
        let text = || prop_oneof![r#"[\]\["\\a]{0,6}"#, Just(r#""managedFields":["#.to_owned())];
        text().prop_map(Value::from).prop_recursive(3, 20, 4, move |inner| {
            prop_oneof![
                vec(inner.clone(), 0..4).prop_map(Value::from),
                (text(), inner).prop_map(|(key, value)| json!({key: value}))
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn only_the_objects_own_managed_fields_go(before in awkward(), fields in vec(awkward(), 0..4), after in awkward()) {
            let spec = json!({"managedFields": [after]});
            let object = |fields: Value| json!({"metadata": {"a": before, "managedFields": fields}, "spec": spec}).to_string().into_bytes();
            prop_assert_eq!(trim(&object(fields.into())).into_owned(), object(json!([])));
            prop_assert_eq!(trim(&object(Value::Null)).into_owned(), object(Value::Null));
        }
    }
}
