//! A fast path for reading views from compact JSON, as the API server writes it.
//!
//! Most of a review is never read, and serde_json skips it one short string at a time. This reader
//! jumps over it. No crate fits: the SIMD parsers index or rewrite the whole text first, and none
//! hands out the `RawValue`s that the views borrow.
//!
//! It decodes only plain strings itself, and gives up on anything unexpected, so that
//! serde_json has the last word and words every error.

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
    forward_to_deserialize_any,
};
use serde_json::de::StrRead;

use super::scan;

/// Returns what serde_json would give for valid JSON, or `None` to leave the text to serde_json.
pub fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    let mut reader = Reader { text: text.trim_ascii_end(), at: 0 };
    T::deserialize(&mut reader).ok().filter(|_| reader.at == reader.text.len())
}

#[derive(Debug, thiserror::Error)]
#[error("not for the fast path")]
struct GaveUp;

impl de::Error for GaveUp {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn expect(&mut self, byte: u8) -> Result<(), GaveUp> {
        let found = self.peek() == Some(byte);
        self.at += 1;
        found.then_some(()).ok_or(GaveUp)
    }

    /// Takes the next value if it is `null`.
    fn take_null(&mut self) -> bool {
        let found = self.text.as_bytes().get(self.at..self.at + 4) == Some(b"null");
        self.at += if found { 4 } else { 0 };
        found
    }

    /// Takes the next value if it is a string with no escapes.
    fn take_plain(&mut self) -> Option<&'a str> {
        let rest = self.text.get(self.at..)?.strip_prefix('"')?;
        let length = scan::plain_text_end(rest.as_bytes(), 0);
        (rest.as_bytes().get(length) == Some(&b'"')).then(|| {
            self.at += length + 2;
            &rest[..length]
        })
    }

    #[inline(never)]
    fn skip(&mut self) -> Result<(), GaveUp> {
        self.at = scan::value_end(self.text.as_bytes(), self.at).ok_or(GaveUp)?;
        Ok(())
    }

    /// Has serde_json read the next value.
    #[inline(never)]
    fn hand_over<T>(
        &mut self,
        read: impl FnOnce(&mut serde_json::Deserializer<StrRead<'a>>) -> serde_json::Result<T>,
    ) -> Result<T, GaveUp> {
        let start = self.at;
        self.skip()?;
        read(&mut serde_json::Deserializer::from_str(self.text.get(start..self.at).ok_or(GaveUp)?)).map_err(|_| GaveUp)
    }

    fn container<T>(
        &mut self,
        [open, close]: [u8; 2],
        visit: impl FnOnce(Members<'_, 'a>) -> Result<T, GaveUp>,
    ) -> Result<T, GaveUp> {
        self.expect(open)?;
        let value = visit(Members { reader: self, close, started: false })?;
        self.expect(close).map(|()| value)
    }
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = GaveUp;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, GaveUp> {
        match self.peek() {
            Some(b'{') => self.deserialize_map(visitor),
            Some(b'[') => self.container(*b"[]", |items| visitor.visit_seq(items)),
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, GaveUp> {
        self.container(*b"{}", |entries| visitor.visit_map(entries))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, GaveUp> {
        match self.take_plain() {
            Some(plain) => visitor.visit_borrowed_str(plain),
            None => self.hand_over(|json| json.deserialize_any(visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, GaveUp> {
        if self.take_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// This is how a `RawValue` asks. It may be copied into a patch, so it is checked in full.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, GaveUp> {
        self.hand_over(|json| json.deserialize_newtype_struct(name, visitor))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, GaveUp> {
        self.skip().and_then(|()| visitor.visit_unit())
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char string bytes byte_buf
        unit unit_struct seq tuple tuple_struct struct enum identifier
    }
}

/// Walks the members of an array or an object.
struct Members<'r, 'a> {
    reader: &'r mut Reader<'a>,
    close: u8,
    started: bool,
}

impl<'a> Members<'_, 'a> {
    /// Steps over a comma. Returns whether another member follows.
    fn advance(&mut self) -> Result<bool, GaveUp> {
        let more = self.reader.peek() != Some(self.close);
        if more && std::mem::replace(&mut self.started, true) {
            self.reader.expect(b',')?;
        }
        Ok(more)
    }

    #[inline(never)]
    fn key(&mut self) -> Result<Option<&'a str>, GaveUp> {
        if !self.advance()? {
            return Ok(None);
        }
        let key = self.reader.take_plain().ok_or(GaveUp)?;
        self.reader.expect(b':').map(|()| Some(key))
    }
}

impl<'de> SeqAccess<'de> for Members<'_, 'de> {
    type Error = GaveUp;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, GaveUp> {
        self.advance()?.then(|| seed.deserialize(&mut *self.reader)).transpose()
    }
}

impl<'de> MapAccess<'de> for Members<'_, 'de> {
    type Error = GaveUp;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, GaveUp> {
        self.key()?.map(|key| seed.deserialize(de::value::BorrowedStrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, GaveUp> {
        seed.deserialize(&mut *self.reader)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json, value::RawValue};

    use super::*;

    #[derive(Deserialize)]
    struct View<'a> {
        tree: Value,
        #[serde(borrow)]
        written: Option<&'a RawValue>,
    }

    /// Long enough that quotes, escapes and brackets fall on every side of a block's edge.
    fn awkward(key: &'static str) -> impl Strategy<Value = Value> {
        let text = prop_oneof![r#"[\]\[{}"\\aé\n,:]{0,80}"#, r"\\{0,70}", "[a-z]{0,40}"].prop_map(Value::from);
        let leaf = prop_oneof![3 => text, 1 => any::<Option<bool>>().prop_map(|it| json!(it)), 1 => any::<i64>().prop_map(Value::from)];
        leaf.prop_recursive(4, 30, 4, move |inner| {
            prop_oneof![
                vec(inner.clone(), 0..4).prop_map(Value::from),
                vec((key, inner), 0..4).prop_map(Value::from_iter)
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn compact_json_reads_as_it_was_written_and_no_part_of_it_does(
            skipped in awkward(r#"[\]\[{}"\\]{0,4}"#), tree in awkward(r"[\]\[{}é]{0,20}"), written in awkward(r#"["\\]{0,2}"#),
            cut: prop::sample::Index,
        ) {
            let text = json!({"skipped": skipped, "tree": tree, "unread": skipped, "written": written}).to_string();
            let line = format!("{text}\n");
            let view = read::<View>(&line).expect("the fast path takes it");
            prop_assert_eq!(view.tree, tree);
            prop_assert_eq!(view.written.map_or("null", RawValue::get), written.to_string());
            prop_assert!(read::<View>(&text[..text.floor_char_boundary(cut.index(text.len()))]).is_none());
        }
    }

    #[test]
    fn it_gives_up_on_faults_outside_skipped_containers() {
        assert!(read::<View>(r#"{"tree":1,"x":2}"#).is_some());
        for rest in [",}", "}}", "]", r#""x":2}"#, r#","x"2}"#, ",3:2}", r#","x":}"#, r#","x":nul}"#, r#","x":1.2.3}"#]
            .into_iter()
            .chain([",\"x\":\"\n\"}", r#","written":{bad}}"#, r#","written":nullx}"#, r#","x":[[]}"#])
        {
            assert!(read::<View>(&format!(r#"{{"tree":"a"{rest}"#)).is_none(), "{rest}");
        }
    }
}
