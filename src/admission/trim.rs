//! Empties the bulky arrays that no rule reads, before a review is parsed.
//!
//! They are two thirds of a typical review, and made of short strings that serde skips one at a
//! time. They have hardly any square brackets, so their ends can be found at the speed of `memchr`.

use std::{borrow::Cow, sync::LazyLock};

use memchr::{memchr_iter, memchr2_iter, memmem::Finder};

/// The rest is copied, so a larger body is left as it is.
const MAX_BODY: usize = 256 << 10;
/// No view may name one of these.
const UNREAD: [&str; 5] = ["managedFields", "env", "args", "sources", "tolerations"];
/// Templates are compared and terms may be copied, so from either of these on, every byte counts.
const READ_WHOLE: [&str; 2] = [r#""template""#, r#""nodeSelectorTerms""#];

/// The same review for every rule's purposes. Anything but the API server's compact JSON passes through.
pub fn trim(body: &[u8]) -> Cow<'_, [u8]> {
    static OPENING: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#"":["#));
    static STOPS: LazyLock<[Finder; 2]> = LazyLock::new(|| READ_WHOLE.map(Finder::new));
    if body.len() > MAX_BODY {
        return body.into();
    }
    let stop = STOPS.iter().filter_map(|stop| stop.find(body)).min().unwrap_or(body.len());
    let (mut trimmed, mut copied, mut searched) = (Vec::with_capacity(body.len()), 0, 0);
    while let Some(found) = OPENING.find(&body[searched..stop]) {
        let (before, start) = (&body[..searched + found], searched + found + OPENING.needle().len());
        // Inside a string the quotes would be escaped, so this is a key.
        let is_unread =
            UNREAD.iter().any(|key| before.strip_suffix(key.as_bytes()).is_some_and(|rest| rest.ends_with(b"\"")));
        searched = start;
        if is_unread {
            let Some(length) = array_length(&body[start..stop]) else { break };
            trimmed.extend_from_slice(&body[copied..start]);
            (copied, searched) = (start + length, start + length);
        }
    }
    trimmed.extend_from_slice(&body[copied..]);
    trimmed.into()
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
        fn only_unread_arrays_go(kept in awkward(), unread in vec(awkward(), 0..4)) {
            for whole in ["template", "nodeSelectorTerms"] {
                let spec = |env: &[Value]| json!({"containers": [{"env": env, "myenv": [kept]}], whole: [{"env": unread}]});
                let object = |cut: &[Value]| json!({"metadata": {"a": kept, "managedFields": cut}, "spec": spec(cut)}).to_string();
                prop_assert_eq!(trim(object(&unread).as_bytes()).into_owned(), object(&[]).into_bytes());
            }
        }
    }
}
