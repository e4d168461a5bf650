//! Splits a text into its JSON or YAML documents.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    error::{FileError, FileFault, Origin},
    files, yaml,
};
use crate::config::Config;

/// One document, and where it starts.
pub struct Document {
    pub origin: Origin,
    pub value: Value,
}

impl Document {
    /// Reads the document as a `T`.
    pub fn typed<T: DeserializeOwned>(self) -> Result<T, FileError> {
        serde_path_to_error::deserialize(self.value).map_err(|error| self.origin.error(error))
    }

    pub fn into_config(self) -> Result<Config, FileError> {
        Config::from_value(self.value).map_err(|error| self.origin.error(error))
    }
}

/// Returns the documents of a file that are not empty.
pub fn read(path: &Path) -> Result<Vec<Document>, FileError> {
    parse(&Origin::of(path), &files::read_text(path)?)
}

/// Reads a file of settings. An empty one is an empty document, and a second document is refused and not lost.
pub fn read_single(path: &Path) -> Result<Document, FileError> {
    let mut documents = read(path)?.into_iter();
    let value = documents.next().map_or_else(|| json!({}), |first| first.value);
    match documents.next() {
        Some(second) => Err(second.origin.error(FileFault::SecondDocument)),
        None => Ok(Document { origin: Origin::of(path), value }),
    }
}

/// Returns the first document of a text that is embedded in another object, under `name`.
pub fn embedded(name: &str, text: &str) -> Result<Option<Document>, FileError> {
    let origin = Origin::named(name);
    Ok(parse(&origin, text)?.into_iter().next().map(|first| Document { origin, ..first }))
}

pub fn parse(origin: &Origin, text: &str) -> Result<Vec<Document>, FileError> {
    let parse_yaml = || {
        let values = yaml::parse(origin, text)?.into_iter();
        Ok(values.map(|(origin, value)| Document { origin, value }).collect())
    };
    let mut documents = if text.trim_start().starts_with(['{', '[']) {
        // It may be YAML in flow style. If it is neither, JSON's complaint is the clearer one.
        parse_json(origin, text).or_else(|error| parse_yaml().map_err(|_: FileError| error))?
    } else {
        parse_yaml()?
    };
    documents.retain(|document| !document.value.is_null());
    Ok(documents)
}

fn parse_json(origin: &Origin, text: &str) -> Result<Vec<Document>, FileError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let mut documents = Vec::new();
    let (mut line, mut counted) = (1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        match stream.next() {
            Some(Ok(value)) => documents.push(Document { origin: origin.at(line), value }),
            Some(Err(error)) => return Err(origin.at(error.line()).error(FileFault::syntax(&error.to_string()))),
            None => return Ok(documents),
        }
    }
}
