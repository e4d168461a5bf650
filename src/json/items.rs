//! Cuts the items out of a list as its bytes arrive, so that a page is never held whole.
//!
//! A tenant can make each of a page's 250 objects a megabyte long, and such a page would exceed penstock's memory
//! limit.

/// Inside this many brackets lie the items: the list's own braces, and its array's.
const ITEM_DEPTH: usize = 2;

/// Splits `{"metadata": {..}, "items": [{..}, {..}]}` into its items and the rest.
#[derive(Default)]
pub struct ItemSplitter {
    depth: usize,
    in_array: bool,
    lexing: Lexing,
    item: Vec<u8>,
    envelope: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Lexing {
    #[default]
    Structure,
    String,
    Escape,
}

impl ItemSplitter {
    /// Takes the next bytes, and hands over each item that they complete.
    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8])) {
        while !bytes.is_empty() {
            let was_in_item = self.is_in_item();
            let was_in_array = self.in_array;
            let (token, rest) = bytes.split_at(self.step(bytes));
            bytes = rest;
            if was_in_item || self.is_in_item() {
                self.item.extend_from_slice(token);
                if !self.is_in_item() {
                    each(&self.item);
                    self.item.clear();
                }
            } else if !(was_in_array && self.in_array) {
                self.envelope.extend_from_slice(token);
            }
        }
    }

    /// Returns the list without its items. If the list was cut short, this is not valid JSON.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn is_in_item(&self) -> bool {
        self.in_array && self.depth > ITEM_DEPTH
    }

    /// Moves past one byte, or a run of plain text in a string. Returns how many bytes that was.
    fn step(&mut self, bytes: &[u8]) -> usize {
        match (self.lexing, bytes[0]) {
            (Lexing::Escape, _) | (Lexing::Structure, b'"') => self.lexing = Lexing::String,
            (Lexing::String, b'\\') => self.lexing = Lexing::Escape,
            (Lexing::String, b'"') => self.lexing = Lexing::Structure,
            (Lexing::String, _) => return memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len()),
            (Lexing::Structure, open @ (b'{' | b'[')) => {
                self.depth += 1;
                self.in_array |= open == b'[' && self.depth == ITEM_DEPTH;
            }
            (Lexing::Structure, b'}' | b']') => {
                self.depth = self.depth.saturating_sub(1);
                self.in_array &= self.depth >= ITEM_DEPTH;
            }
            (Lexing::Structure, _) => {}
        }
        1
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn items_are_the_same_wherever_the_bytes_are_cut() {
        let items = json!([{"a": "]}\"\\", "b": [{"c": []}]}, {}, {"é": "[{"}]);
        let list = json!({"apiVersion": "[", "items": items, "metadata": {"continue": "}"}});
        for text in [list.to_string(), format!("{list:#}")] {
            for size in 1..text.len() {
                let mut splitter = ItemSplitter::default();
                let mut found = Vec::<Value>::new();
                for chunk in text.as_bytes().chunks(size) {
                    splitter.feed(chunk, |item| found.push(serde_json::from_slice(item).unwrap()));
                }
                assert_eq!(json!(found), items);
                let envelope: Value = serde_json::from_slice(splitter.envelope()).unwrap();
                assert_eq!(envelope, json!({"apiVersion": "[", "items": [], "metadata": {"continue": "}"}}));
            }
        }
    }
}
