//! Splits a text into its JSON or YAML documents.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::{FileError, FileFault, Origin};
use super::yaml::{self, Converted};
use super::{files, lookalikes};
use crate::config::Config;

/// Helm prints lines that begin with these before a chart's first document.
const HELM_CHATTER: [&str; 7] = ["Pulled: ", "Digest: ", "NAME: ", "Release \"", "REVISION: ", "WARNING: ", "level="];

/// One document, and where it starts. It is kept as text, since a tree would take ten times the room.
pub struct Document {
    pub origin: Origin,
    pub json: String,
    /// A later value replaced an earlier one at each of these keys.
    pub repeated: Vec<FileError>,
}

impl Document {
    pub fn value(&self) -> Result<Value, FileError> {
        value_of(&self.origin, &self.json)
    }

    /// Reads the document as a `T`.
    pub fn typed<T: DeserializeOwned>(self) -> Result<T, FileError> {
        serde_path_to_error::deserialize(self.value()?).map_err(|error| self.origin.error(error))
    }

    pub fn into_config(self) -> Result<Config, FileError> {
        Config::from_value(self.value()?).map_err(|error| self.origin.error(error))
    }

    /// In settings a repeated key is a mistake, and no chart has written it.
    fn into_settings(mut self, origin: Origin) -> Result<Self, FileError> {
        let first = self.repeated.drain(..).next();
        first.map_or(Ok(Self { origin, ..self }), Err)
    }
}

/// Builds the tree of some JSON from a file.
pub(super) fn value_of(origin: &Origin, json: &str) -> Result<Value, FileError> {
    serde_json::from_str(json).map_err(|error| origin.error(FileFault::syntax(&error.to_string())))
}

/// Returns the documents of a file that are not empty.
pub fn read(path: &Path) -> Result<Vec<Document>, FileError> {
    parse(&Origin::from_path(path), &files::read_text(path)?)
}

/// Reads a file of settings. An empty one is an empty document, and a second document is refused and not lost.
pub fn read_single(path: &Path) -> Result<Document, FileError> {
    let origin = Origin::from_path(path);
    let mut documents = read(path)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(second.origin.error(FileFault::SecondDocument)),
        (Some(only), None) => only.into_settings(origin),
        (None, None) => Ok(Document { origin, json: "{}".into(), repeated: Vec::new() }),
    }
}

/// Returns the first document of settings that are embedded in another object, under `name`.
pub fn embedded(name: &str, text: &str) -> Result<Option<Document>, FileError> {
    let origin = Origin::named(name);
    parse(&origin, text)?.into_iter().next().map(|first| first.into_settings(origin)).transpose()
}

pub fn parse(origin: &Origin, text: &str) -> Result<Vec<Document>, FileError> {
    if HELM_CHATTER.iter().any(|start| text.starts_with(start)) {
        return Err(origin.at(1).error(FileFault::HelmChatter));
    }
    if text.starts_with("```") {
        return Err(origin.at(1).error(FileFault::CodeFence));
    }
    let parse_yaml = || {
        let converted = yaml::convert(origin, text)?.into_iter();
        Ok(converted.map(|Converted { origin, json, repeated }| Document { origin, json, repeated }).collect())
    };
    let mut documents = if text.trim_start().starts_with(['{', '[']) || is_comment(text.trim_start()) {
        match parse_json(origin, text) {
            Ok(documents) => documents,
            // YAML would take the comment, or the lookalike, for a part of a key.
            Err(error) if !error.is_syntax() => return Err(error),
            // The text may be YAML in flow style. If it is neither, JSON's complaint is the clearer one.
            Err(error) => parse_yaml().map_err(|other: FileError| if other.is_syntax() { error } else { other })?,
        }
    } else {
        parse_yaml()?
    };
    documents.retain(|document| document.json != "null");
    Ok(documents)
}

fn parse_json(origin: &Origin, text: &str) -> Result<Vec<Document>, FileError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut documents = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        match stream.next() {
            Some(Ok(raw)) => {
                documents.push(Document { origin: origin.at(line), json: raw.get().into(), repeated: Vec::new() });
            }
            Some(Err(error)) => return Err(origin.at(error.line()).error(json_fault(text, &error))),
            None => return Ok(documents),
        }
    }
}

/// Names what the parser stopped at, where its own words would not.
fn json_fault(text: &str, error: &serde_json::Error) -> FileFault {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    match rest.chars().next().and_then(lookalikes::describe) {
        Some(found) => FileFault::Lookalike(found),
        None if is_comment(rest) => FileFault::JsonComment,
        None => FileFault::syntax(&error.to_string()),
    }
}

fn is_comment(text: &str) -> bool {
    text.starts_with("//") || text.starts_with("/*")
}
