//! A JSON Patch (RFC 6902), written straight to the bytes that go on the wire.

use std::{fmt, io::Write};

use serde::Serialize;

use super::json::{write_list, write_string};

#[derive(Clone, Default)]
pub struct Patch(Vec<u8>);

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets an object's member, whether or not it is there, or inserts into an array.
    /// `path` is written as it stands: a part that comes from an object goes through [`Token`].
    pub fn add(&mut self, path: impl fmt::Display, value: &impl Serialize) {
        // Neither writing to memory nor serializing the plain data given here can fail.
        self.add_written(path, |out| _ = serde_json::to_writer(out, value));
    }

    /// As [`Self::add`], for the values that every pod of a burst gets, which are worth writing by hand.
    pub fn add_written(&mut self, path: impl fmt::Display, write: impl FnOnce(&mut Vec<u8>)) {
        self.open(br#"{"op":"add","path":""#, &path);
        self.0.extend_from_slice(br#","value":"#);
        write(&mut self.0);
        self.0.extend_from_slice(b"}]");
    }

    pub fn remove(&mut self, path: impl fmt::Display) {
        self.open(br#"{"op":"remove","path":""#, &path);
        self.0.extend_from_slice(b"}]");
    }

    /// Appends to the array at `path`, which may be missing if it is `empty`.
    pub fn append<T>(&mut self, path: impl fmt::Display, empty: bool, items: &[T], write: impl Fn(&mut Vec<u8>, &T)) {
        if !empty {
            for item in items {
                self.add_written(format_args!("{path}/-"), |out| write(out, item));
            }
        } else if !items.is_empty() {
            self.add_written(path, |out| write_list(out, items, write));
        }
    }

    /// Sets `key` in the object at `path`, which may be missing if it is `empty`.
    pub fn insert(&mut self, path: &str, empty: bool, key: &str, value: &str) {
        if empty {
            self.add_written(path, |out| {
                out.push(b'{');
                write_string(out, key);
                out.push(b':');
                write_string(out, value);
                out.push(b'}');
            });
        } else {
            self.add_written(format_args!("{path}/{}", Token(key)), |out| write_string(out, value));
        }
    }

    pub fn as_json(&self) -> &[u8] {
        if self.is_empty() { b"[]" } else { &self.0 }
    }

    fn open(&mut self, start: &[u8], path: &dyn fmt::Display) {
        if self.0.pop().is_some() {
            self.0.push(b',');
        } else {
            self.0.reserve(2048);
            self.0.push(b'[');
        }
        self.0.extend_from_slice(start);
        let _ = write!(self.0, "{path}\"");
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
