//! The syntax that Kubernetes demands of names and labels.

/// Checks for a DNS subdomain, which every object that penstock reads by name must have.
pub fn is_object_name(name: &str) -> bool {
    let lower = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.len() <= 253 && name.as_bytes().split(|byte| *byte == b'.').all(|part| is_word(part, lower, b"-"))
}

/// Checks for a DNS label, which is a subdomain of one short part.
pub fn is_namespace(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_object_name(name)
}

/// Checks for a name with an optional prefix, such as `fluid.io/dataset-num`.
pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_object_name) && !name.is_empty() && is_label_value(name)
}

/// Checks for a label's value, which may be empty.
pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || value.len() <= 63 && is_word(value.as_bytes(), |b| b.is_ascii_alphanumeric(), b"-_.")
}

/// A word begins and ends with an `edge` byte, and may also have `inner` bytes between them.
fn is_word(word: &[u8], edge: impl Fn(u8) -> bool, inner: &[u8]) -> bool {
    word.first().zip(word.last()).is_some_and(|(first, last)| edge(*first) && edge(*last))
        && word.iter().all(|byte| edge(*byte) || inner.contains(byte))
}
