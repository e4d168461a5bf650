//! Reads YAML and JSON files as people save them. Every file that penstock is given comes through here.

use std::{
    fmt, fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

const MAX_FILE_BYTES: u64 = 256 << 20;
/// What aliases may add to a file. Far more than any manifest needs, and reached at once by a bomb.
const MAX_ALIAS_EVENTS: usize = 500_000;
const MAX_ALIAS_BYTES: usize = 32 << 20;

/// A place in a file.
#[derive(Clone, Debug)]
pub struct Origin {
    pub file: String,
    pub line: Option<u64>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {cause}")]
pub struct FileError {
    origin: Origin,
    cause: String,
}

impl Origin {
    pub fn error(&self, cause: impl fmt::Display) -> FileError {
        FileError { origin: self.clone(), cause: cause.to_string() }
    }

    fn of(path: &Path) -> Self {
        Self { file: if path == "-" { "standard input".into() } else { path.display().to_string() }, line: None }
    }

    fn at(&self, line: impl TryInto<u64>) -> Self {
        Self { file: self.file.clone(), line: line.try_into().ok().filter(|line| *line > 0) }
    }
}

pub struct Document {
    pub origin: Origin,
    pub value: Value,
}

/// The file itself, or the manifests anywhere under a folder, in order of name.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>, FileError> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let files = manifests_under(path).map_err(|error| Origin::of(path).error(error))?;
    if files.is_empty() {
        return Err(Origin::of(path).error("the folder has no .yaml, .yml or .json file"));
    }
    Ok(files)
}

fn manifests_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    // Hidden entries are editors' leftovers, or a mounted ConfigMap's second copy of everything.
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            files.extend(manifests_under(&path)?);
        } else if path
            .extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
        {
            files.push(path);
        }
    }
    Ok(files)
}

/// The non-empty documents of a file, or of standard input for `-`.
pub fn read(path: &Path) -> Result<Vec<Document>, FileError> {
    let origin = Origin::of(path);
    let bytes = read_bounded(path).map_err(|error| origin.error(error))?;
    parse(&origin, &decode(&origin, bytes)?)
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else if fs::metadata(path)?.len() > MAX_FILE_BYTES {
        return Err(too_large());
    } else {
        Box::new(fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes.
fn decode(origin: &Origin, bytes: Vec<u8>) -> Result<String, FileError> {
    let unit: Option<fn([u8; 2]) -> u16> = match bytes[..] {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => Some(u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => Some(u16::from_be_bytes),
        _ => None,
    };
    let fault = |before: &[u8], encoding| {
        origin.at(line_after(before)).error(format!("this is not valid {encoding}; save the file as UTF-8"))
    };
    let text = if let Some(unit) = unit {
        let (pairs, odd) = bytes.as_chunks();
        let mut text = String::new();
        for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
            text.push(character.map_err(|_| fault(text.as_bytes(), "UTF-16"))?);
        }
        if !odd.is_empty() {
            return Err(fault(text.as_bytes(), "UTF-16"));
        }
        text
    } else {
        String::from_utf8(bytes)
            .map_err(|error| fault(&error.as_bytes()[..error.utf8_error().valid_up_to()], "UTF-8"))?
    };
    // Files joined by `cat` keep each one's byte order mark.
    Ok(if text.contains('\u{feff}') { text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n") } else { text })
}

fn line_after(text: &[u8]) -> usize {
    text.split(|byte| *byte == b'\n').count()
}

pub fn parse(origin: &Origin, text: &str) -> Result<Vec<Document>, FileError> {
    let mut documents = if text.trim_start().starts_with(['{', '[']) {
        // It may be YAML in flow style. If it is neither, JSON's complaint is the clearer one.
        parse_json(origin, text).or_else(|error| parse_yaml(origin, text).map_err(|_| error))?
    } else {
        parse_yaml(origin, text)?
    };
    documents.retain(|document| !document.value.is_null());
    Ok(documents)
}

/// The first document of a text that is embedded in another object, under `name`.
pub fn embedded(name: &str, text: &str) -> Result<Option<Value>, String> {
    let documents = parse(&Origin { file: name.into(), line: None }, text).map_err(|error| error.to_string())?;
    Ok(documents.into_iter().next().map(|first| first.value))
}

fn parse_json(origin: &Origin, text: &str) -> Result<Vec<Document>, FileError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += line_after(&text.as_bytes()[counted..start]) - 1;
        counted = start;
        match stream.next() {
            Some(Ok(value)) => documents.push(Document { origin: origin.at(line), value }),
            Some(Err(error)) => return Err(origin.at(error.line()).error(without_position(&error.to_string()))),
            None => return Ok(documents),
        }
    }
}

fn parse_yaml(origin: &Origin, text: &str) -> Result<Vec<Document>, FileError> {
    // The defaults suit a small configuration file. These grow with the file, plus a fixed
    // allowance for aliases.
    let room = 2 * text.len() + MAX_ALIAS_EVENTS;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: room, max_nodes: room, max_documents: room, max_aliases: room, max_anchors: room, max_merge_keys: room,
            max_total_scalar_bytes: 2 * text.len() + MAX_ALIAS_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIAS_EVENTS },
        // As kubectl reads `defaultMode: 0644`.
        legacy_octal_numbers: true,
        emit_comments: false,
        with_snippet: false,
    };
    let documents: Vec<Spanned<Value>> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(0, |location| location.line());
        origin.at(line).error(yaml_cause(&error))
    })?;
    Ok(documents
        .into_iter()
        .map(|document| Document { origin: origin.at(document.referenced.line()), value: document.value })
        .collect())
}

fn yaml_cause(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::{Error, budget::BudgetBreach};
    match error {
        Error::AliasError { error, .. } => yaml_cause(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => "it is nested too deeply".into(),
        // The other budgets grow with the file, so only aliases can exhaust them.
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => "its aliases expand beyond the limit".into(),
        _ => without_position(&error.render_with_formatter(&UserMessageFormatter)).into(),
    }
}

/// The origin already gives the line.
fn without_position(message: &str) -> &str {
    message.split_once(" at line ").map_or(message, |(cause, _)| cause)
}
