//! Building blocks for views that borrow from JSON text and skip what they do not name.

use std::{borrow::Cow, cell::Cell, fmt, marker::PhantomData, ops::Deref};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{scan, skim};

/// List items and map entries that one parse may keep. An entry costs far more memory than the
/// `{},` that asks for it, so without this a review's size would not bound its cost.
const MAX_ENTRIES: usize = 32_768;

thread_local! {
    static ENTRIES: Cell<usize> = const { Cell::new(0) };
}

fn count_entry<E: Error>() -> Result<(), E> {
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

/// As [`parse`], and faster for compact JSON of which little is read. It does not
/// notice a fault inside a string, array or object that it skips.
pub fn skim<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Unreadable> {
    ENTRIES.set(0);
    skim::read(text).map_or_else(|| parse(text), Ok)
}

/// Appends `text` as a JSON string. Most need no escaping, which serde_json finds out byte by byte.
#[inline(never)]
pub fn write_string(out: &mut Vec<u8>, text: &str) {
    if scan::plain_text_end(text.as_bytes(), 0) == text.len() {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    } else {
        // Writing to memory cannot fail.
        let _ = serde_json::to_writer(out, text);
    }
}

/// Appends `items` as a JSON array.
pub fn write_list<T>(out: &mut Vec<u8>, items: &[T], write: impl Fn(&mut Vec<u8>, &T)) {
    out.push(b'[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(b']');
}

#[derive(Debug)]
pub struct Unreadable {
    path: Option<String>,
    error: serde_json::Error,
}

impl Unreadable {
    /// The field at fault, which unlike the full message never quotes a value.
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

/// A string, borrowed unless it holds escapes. `null` reads as empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Text<'a>(Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl PartialEq<str> for Text<'_> {
    fn eq(&self, other: &str) -> bool {
        self.0 == other
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    // A review runs through its code just once, so less code is faster than inlined code.
    #[inline(never)]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Strings;
        impl<'de> Visitor<'de> for Strings {
            type Value = Text<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }
            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Text<'de>, E> {
                Ok(Text(text.into()))
            }
            fn visit_str<E>(self, text: &str) -> Result<Text<'de>, E> {
                Ok(Text(text.to_owned().into()))
            }
            fn visit_unit<E>(self) -> Result<Text<'de>, E> {
                Ok(Text::default())
            }
        }
        deserializer.deserialize_any(Strings)
    }
}

/// A list. `null` reads as empty.
#[derive(Debug, Serialize)]
pub struct List<T>(Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = List<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }
            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
                let mut list = Vec::new();
                while let Some(item) = items.next_element()? {
                    count_entry()?;
                    list.push(item);
                }
                Ok(List(list))
            }
            fn visit_unit<E>(self) -> Result<List<T>, E> {
                Ok(List::default())
            }
        }
        deserializer.deserialize_any(Items(PhantomData))
    }
}

/// An object with arbitrary keys, searched in order since it is small. `null` reads as empty.
#[derive(Debug)]
pub struct Map<'a, V>(Vec<(Text<'a>, V)>);

impl<V> Map<'_, V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<V> Default for Map<'_, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V: Serialize> Serialize for Map<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de: 'a, 'a, V: Deserialize<'de>> Deserialize<'de> for Map<'a, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<V>(PhantomData<V>);
        impl<'de, V: Deserialize<'de>> Visitor<'de> for Entries<V> {
            type Value = Map<'de, V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
                let mut map = Vec::new();
                while let Some(entry) = entries.next_entry()? {
                    count_entry()?;
                    map.push(entry);
                }
                Ok(Map(map))
            }
            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Map::default())
            }
        }
        deserializer.deserialize_any(Entries(PhantomData))
    }
}

/// A view with its source text, for the parts that a patch copies whole.
pub struct Sourced<'a, T> {
    pub source: &'a RawValue,
    pub view: T,
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Sourced<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let source = <&RawValue>::deserialize(deserializer)?;
        let view = serde_json::from_str(source.get()).map_err(D::Error::custom)?;
        Ok(Self { source, view })
    }
}

/// Implements `Deserialize` for views derived with `#[serde(remote = "Self")]`, for JSON objects only.
/// A plain derive also takes an array, and a patch that then named a field in it would not apply.
macro_rules! objects_only {
    ($($view:ident),*) => {$(
        impl<'de: 'a, 'a> serde::Deserialize<'de> for $view<'a> {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Fields;
                impl<'de> serde::de::Visitor<'de> for Fields {
                    type Value = $view<'de>;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("an object")
                    }
                    fn visit_map<A: serde::de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                        $view::deserialize(serde::de::value::MapAccessDeserializer::new(map))
                    }
                }
                deserializer.deserialize_map(Fields)
            }
        }
    )*};
}
pub(crate) use objects_only;

/// Whether two JSON values are equal, apart from key order and whatever is at the path `except`.
/// Only the parts whose text differs are opened, and no tree is built.
pub fn same_except(a: &RawValue, b: &RawValue, except: &[&str]) -> bool {
    // Each level rereads its text. Real pod templates are a third as deep.
    const MAX_DEPTH: usize = 32;
    same(a, b, except, MAX_DEPTH)
}

fn same(a: &RawValue, b: &RawValue, except: &[&str], depth: usize) -> bool {
    let (a, b) = (a.get(), b.get());
    if a == b || depth == 0 {
        return a == b;
    }
    let (Some(a_members), Some(b_members)) = (members(a), members(b)) else {
        return matches!((parse::<Text>(a), parse::<Text>(b)), (Ok(a), Ok(b)) if a == b);
    };
    let mut keys = a_members.keys().chain(b_members.keys().filter(|key| !a_members.contains_key(*key)));
    a.starts_with('[') == b.starts_with('[')
        && keys.all(|key| {
            let below = except.split_first().filter(|(first, _)| *first == key).map(|(_, rest)| rest);
            match (below, a_members.get(key), b_members.get(key)) {
                (Some([]), ..) => true,
                (_, Some(a), Some(b)) => same(a, b, below.unwrap_or_default(), depth - 1),
                _ => false,
            }
        })
}

/// The members of an object by key, or of an array by index, without the null ones.
fn members(text: &str) -> Option<std::collections::BTreeMap<String, &RawValue>> {
    let mut members: std::collections::BTreeMap<_, _> = if text.starts_with('{') {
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
