//! Turns YAML into JSON text, as kubectl does before it reads a manifest.
//!
//! This works from the events of serde-saphyr's parser, because its deserializer reads some ordinary files otherwise
//! than kubectl does. It takes a commit such as `8e45671` for infinity, and lets a key win over a later `<<`. It also
//! hides whether a scalar was quoted, which is needed to name a no-break space that was pasted in place of syntax.

mod scalars;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;

use serde_json::json;
use serde_json::value::RawValue;
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};

use super::error::{FileError, FileFault, Origin, ScalarFault};
use super::lookalikes;
use crate::model::text::{self, MAX_NAME_BYTES};
use scalars::Scalar;

/// Aliases may add this much to a file. It is far more than any manifest needs, and a bomb reaches it at once.
const MAX_ALIAS_BYTES: usize = 32 << 20;
const MAX_DEPTH: usize = 100;

/// One document as JSON.
pub struct Converted {
    pub origin: Origin,
    pub json: String,
    /// A later value replaced an earlier one at each of these keys.
    pub repeated: Vec<FileError>,
}

/// A node that has been read.
#[derive(Clone)]
enum Finished {
    Scalar(Scalar),
    /// A mapping or a sequence, as JSON.
    Collection(String),
    /// The key `<<`.
    Merge,
}

/// The members of a mapping, with their values as JSON.
type Members = BTreeMap<String, String>;

struct Converter<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: &'a Origin,
    text: &'a str,
    line: usize,
    anchors: HashMap<usize, Finished>,
    /// The bytes that anchors have kept and aliases have copied.
    copied: usize,
    allowance: usize,
    repeated: Vec<FileError>,
}

pub fn convert(file: &Origin, text: &str) -> Result<Vec<Converted>, FileError> {
    let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    let mut converter = Converter {
        events: Parser::new_from_str_with_options(text, options),
        file,
        text,
        line: 0,
        anchors: HashMap::new(),
        copied: 0,
        allowance: text.len() + MAX_ALIAS_BYTES,
        repeated: Vec::new(),
    };
    let mut documents = Vec::new();
    loop {
        match converter.next()? {
            Event::StreamEnd => return Ok(documents),
            Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => converter.anchors.clear(),
            event => {
                let origin = file.at(converter.line);
                let json = converter.value(event, 0)?;
                documents.push(Converted { origin, json, repeated: mem::take(&mut converter.repeated) });
            }
        }
    }
}

impl<'a> Converter<'a> {
    fn next(&mut self) -> Result<Event<'a>, FileError> {
        let Some((event, Span { start, .. })) = self.events.next().transpose().map_err(|error| self.syntax(&error))?
        else {
            return Ok(Event::StreamEnd);
        };
        let starts_its_line = self.line != start.line();
        self.line = start.line();
        if starts_its_line {
            self.check_for_lookalike(&event)?;
        }
        Ok(event)
    }

    /// With one, what was meant as a key or a list item is plain text, and the fault would show far from its cause.
    fn check_for_lookalike(&self, event: &Event) -> Result<(), FileError> {
        let Event::Scalar(text, ScalarStyle::Plain, ..) = event else { return Ok(()) };
        lookalikes::in_place_of_syntax(text).map_or(Ok(()), |found| Err(self.error(FileFault::Lookalike(found))))
    }

    /// The parser fails some way after a lookalike, so this looks at every line since the last event.
    fn syntax(&self, error: &ScanError) -> FileError {
        let last = error.marker().line();
        let lines = (1..=last).zip(self.text.lines()).skip(self.line.saturating_sub(1));
        let mut found = lines.filter_map(|(number, line)| Some((number, lookalikes::in_place_of_syntax(line)?)));
        match found.next() {
            Some((number, found)) => self.file.at(number).error(FileFault::Lookalike(found)),
            None => self.file.at(last).error(FileFault::Syntax(error.info())),
        }
    }

    fn error(&self, fault: impl Into<FileFault>) -> FileError {
        self.file.at(self.line).error(fault)
    }

    fn value(&mut self, first: Event, depth: usize) -> Result<String, FileError> {
        match self.node(first, depth)? {
            Finished::Scalar(scalar) => scalar.into_json().map_err(|fault| self.error(fault)),
            Finished::Collection(json) => Ok(json),
            Finished::Merge => Ok(json!("<<").to_string()),
        }
    }

    fn node(&mut self, first: Event, depth: usize) -> Result<Finished, FileError> {
        if depth > MAX_DEPTH {
            return Err(self.error(FileFault::TooDeep));
        }
        let (node, anchor) = match first {
            Event::Scalar(text, style, anchor, tag) => (self.scalar(&text, style, tag.as_deref())?, anchor),
            Event::SequenceStart(_, anchor, _) => (Finished::Collection(self.sequence(depth + 1)?), anchor),
            Event::MappingStart(_, anchor, _) => (Finished::Collection(self.mapping(depth + 1)?), anchor),
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).cloned().ok_or_else(|| self.error(FileFault::AliasInItself))?;
                return self.charge(&node).map(|()| node);
            }
            _ => return Err(self.error(FileFault::Syntax("a value is missing".into()))),
        };
        if anchor != 0 {
            self.charge(&node)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn charge(&mut self, node: &Finished) -> Result<(), FileError> {
        if let Finished::Collection(text) | Finished::Scalar(Scalar::Text(text)) = node {
            self.copied += text.len();
        }
        if self.copied > self.allowance { Err(self.error(FileFault::AliasBomb)) } else { Ok(()) }
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Finished, FileError> {
        let tag = tag.map(|tag| tag.core_suffix().unwrap_or("str"));
        Ok(match (tag, style) {
            (Some("merge"), _) | (None, ScalarStyle::Plain) if text == "<<" => Finished::Merge,
            (Some(tag), _) => Finished::Scalar(Scalar::tagged(tag, text).map_err(|fault| self.error(fault))?),
            (None, ScalarStyle::Plain) => Finished::Scalar(Scalar::plain(text)),
            (None, _) => Finished::Scalar(Scalar::Text(text.into())),
        })
    }

    fn sequence(&mut self, depth: usize) -> Result<String, FileError> {
        let mut json = String::from("[");
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(json + "]"),
                first => json.extend([if json.len() > 1 { "," } else { "" }, &self.value(first, depth)?]),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<String, FileError> {
        let mut members = Members::new();
        let mut written = HashSet::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(object(&members)),
                first => self.check_for_lookalike(&first).and_then(|()| self.node(first, depth))?,
            };
            let key = match key {
                Finished::Scalar(scalar) => Some(scalar.into_key().map_err(|fault| self.error(fault))?),
                Finished::Collection(_) => return Err(self.error(ScalarFault::BadKey)),
                Finished::Merge => None,
            };

            if let Some(key) = key.as_ref().filter(|key| !written.insert((*key).clone())) {
                self.repeated.push(self.error(FileFault::RepeatedKey(text::abbreviate(key, MAX_NAME_BYTES))));
            }
            let first = self.next()?;
            let value = self.value(first, depth)?;
            match key {
                Some(key) => _ = members.insert(key, value),
                // kubectl lets a merge replace the keys before it, which the YAML specification does not.
                None => members.extend(merged(&value).ok_or_else(|| self.error(FileFault::BadMerge))?),
            }
        }
    }
}

fn object(members: &Members) -> String {
    let mut json = String::from("{");
    for (key, value) in members {
        json.extend([if json.len() > 1 { "," } else { "" }, &json!(key).to_string(), ":", value]);
    }
    json + "}"
}

/// Returns the members of a mapping, or of a list of mappings in which the earlier ones win.
fn merged(json: &str) -> Option<Members> {
    let mappings: Vec<BTreeMap<String, &RawValue>> =
        if json.starts_with('[') { serde_json::from_str(json).ok()? } else { vec![serde_json::from_str(json).ok()?] };
    Some(mappings.into_iter().rev().flatten().map(|(key, value)| (key, value.get().into())).collect())
}
