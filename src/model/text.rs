//! Text that a tenant chose: how much of it is kept, and how it is shown.

use get_size2::GetSize;
use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::Deref;

/// No name in Kubernetes is longer than this.
pub const MAX_NAME_BYTES: usize = 253;
/// This much is kept of what a kubelet or the API server said.
pub const MAX_CAUSE_BYTES: usize = 512;
/// The API server's limit for an Event's message.
pub const MAX_MESSAGE_BYTES: usize = 1024;

/// A name from an object that may not have been validated. One that is too long to name anything is abbreviated.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, GetSize)]
pub struct Name(Box<str>);

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(abbreviate(name, MAX_NAME_BYTES).into())
    }
}

/// Words for a person, cut at [`MAX_MESSAGE_BYTES`]. They may quote an object, in which any string may be huge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Message(String);

/// Formats a [`Message`] as `format!` does a `String`, and never copies the part that is cut off.
macro_rules! message {
    ($($arguments:tt)*) => { $crate::model::text::Message::new(format_args!($($arguments)*)) };
}

impl Message {
    pub fn new(words: impl fmt::Display) -> Self {
        let mut message = Self::default();
        // An error only says that the rest was cut off.
        let _ = write!(message, "{words}");
        message
    }
}

impl serde::Serialize for Message {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl Write for Message {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fits = text.floor_char_boundary(MAX_MESSAGE_BYTES - self.0.len());
        self.0.push_str(&text[..fits]);
        if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

impl From<Message> for String {
    fn from(message: Message) -> Self {
        message.0
    }
}

impl From<&str> for Message {
    fn from(words: &str) -> Self {
        Self::new(words)
    }
}

/// Lets a wrapper of a string be used as a `str`.
macro_rules! as_str {
    ($($wrapper:ty),*) => {$(
        impl Deref for $wrapper {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $wrapper {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self)
            }
        }
    )*};
}

as_str!(Name, Message);

/// Returns at most the first `limit` bytes of a text.
pub fn cut(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// Cuts a text to about `limit` bytes. A cut one ends in a hash of the whole, so that two texts stay distinct.
pub fn abbreviate(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}...{}", cut(text, limit), fingerprint(text))
}

/// Hashes with FNV-1a. The result is stored, so it cannot be the standard library's hash, which may change.
pub fn stable_hash(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

pub fn fingerprint(text: &str) -> String {
    format!("{:016x}", stable_hash(text.bytes()))
}

/// Escapes whatever could move a cursor, start a line or reorder text. The escapes are JSON's,
/// so a line of JSON keeps its meaning.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, is_unsafe)
}

/// Escapes as [`printable`] does, but keeps the line breaks.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| c != '\n' && is_unsafe(c))
}

fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        // Writing to a String cannot fail.
        let _ = if needs_escape(c) { write!(escaped, "\\u{:04x}", u32::from(c)) } else { escaped.write_char(c) };
    }
    escaped.into()
}

/// Lists the first few items, and counts the rest.
pub fn first_few(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(3).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Writes a number with its noun, such as `1 cache` or `2 caches`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) use message;
