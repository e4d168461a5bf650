//! A JSON Patch (RFC 6902), written straight to the bytes that go on the wire.

use std::{fmt, io::Write};

use serde::Serialize;

#[derive(Clone, Default)]
pub struct Patch(Vec<u8>);

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets an object's member, whether or not it is there, or inserts into an array.
    /// `path` is written as it stands: a part that comes from an object goes through [`Token`].
    pub fn add(&mut self, path: impl fmt::Display, value: &impl Serialize) {
        self.open("add", path);
        self.0.extend_from_slice(br#","value":"#);
        // Neither writing to memory nor serializing the plain data given here can fail.
        let _ = serde_json::to_writer(&mut self.0, value);
        self.0.extend_from_slice(b"}]");
    }

    pub fn remove(&mut self, path: impl fmt::Display) {
        self.open("remove", path);
        self.0.extend_from_slice(b"}]");
    }

    /// Appends to the array at `path`, which may be missing if it is `empty`.
    pub fn append<T: Serialize>(&mut self, path: impl fmt::Display, empty: bool, items: &[T]) {
        if !empty {
            for item in items {
                self.add(format_args!("{path}/-"), item);
            }
        } else if !items.is_empty() {
            self.add(path, &items);
        }
    }

    /// Sets `key` in the object at `path`, which may be missing if it is `empty`.
    pub fn insert(&mut self, path: &str, empty: bool, key: &str, value: &impl Serialize) {
        if empty {
            self.add(path, &Single(key, value));
        } else {
            self.add(format_args!("{path}/{}", Token(key)), value);
        }
    }

    pub fn as_json(&self) -> &[u8] {
        if self.is_empty() { b"[]" } else { &self.0 }
    }

    fn open(&mut self, op: &str, path: impl fmt::Display) {
        if self.0.pop().is_some() {
            self.0.push(b',');
        } else {
            self.0.reserve(2048);
            self.0.push(b'[');
        }
        let _ = write!(self.0, r#"{{"op":"{op}","path":"{path}""#);
    }
}

/// An object with one member.
pub struct Single<'a, T>(pub &'a str, pub T);

impl<T: Serialize> Serialize for Single<'_, T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(self.0, &self.1)])
    }
}

/// A key as one part of a path, escaped for JSON Pointer and for the JSON string around it.
pub struct Token<'a>(pub &'a str);

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '~' => f.write_str("~0"),
            '/' => f.write_str("~1"),
            '"' | '\\' | '\0'..' ' => write!(f, "\\u{:04x}", u32::from(c)),
            _ => fmt::Write::write_char(f, c),
        })
    }
}
