//! Reads a view, within a limit on what one read may keep.

use std::cell::Cell;
use std::fmt;

use serde::Deserialize;
use serde::de::Error;

/// One parse may keep this many list items and map entries. An entry costs far more memory than the
/// `{},` that asks for it, so without this a review's size would not bound its cost.
const MAX_ENTRIES: usize = 32_768;

thread_local! {
    static ENTRIES: Cell<usize> = const { Cell::new(0) };
}

/// Counts one more list item or map entry against the limit.
pub(super) fn count_entry<E: Error>() -> Result<(), E> {
    if ENTRIES.replace(ENTRIES.get() + 1) < MAX_ENTRIES {
        Ok(())
    } else {
        Err(E::custom(format_args!("more than {MAX_ENTRIES} entries to read")))
    }
}

/// Reads a view. The error names the path of the field at fault.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Unreadable> {
    ENTRIES.set(0);
    serde_json::from_str(text).map_err(|error| {
        // Tracking paths is slow, so only a parse that is known to fail pays for it.
        ENTRIES.set(0);
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        let path = tracked.err().map(|error| error.path().to_string());
        Unreadable { path: path.filter(|path| path != "." && path != "?"), error }
    })
}

/// The text is not JSON, or a field that the view names has another type.
#[derive(Debug)]
pub struct Unreadable {
    path: Option<String>,
    error: serde_json::Error,
}

impl Unreadable {
    /// Returns the field at fault. Unlike the full message, it never quotes a value.
    pub fn field(&self) -> &str {
        self.path.as_deref().unwrap_or("the object")
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(path) = &self.path else { return self.error.fmt(f) };
        // The position is within text that the user never saw; the path says it better.
        let message = self.error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        write!(f, "{path}: {cause}")
    }
}

impl std::error::Error for Unreadable {}

/// Reads only an object's `spec`.
pub fn parse_spec<'a, T: Deserialize<'a>>(text: &'a str) -> Result<Option<T>, Unreadable> {
    #[derive(Deserialize)]
    struct WithSpec<T> {
        spec: Option<T>,
    }
    Ok(parse::<WithSpec<T>>(text)?.spec)
}

/// A key left blank in YAML is null, and means its default.
pub fn drop_nulls(value: &mut serde_json::Value) {
    if let serde_json::Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
