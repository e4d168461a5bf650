//! Finds files, and reads them as text.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::error::{FileError, FileFault, Origin};

const MAX_FILE_BYTES: u64 = 256 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Returns the file itself, or the manifests anywhere under a folder, in order of name.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>, FileError> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = under(path)?;
    files
        .retain(|file| EXTENSIONS.iter().any(|known| file.extension().unwrap_or_default().eq_ignore_ascii_case(known)));
    if files.is_empty() {
        return Err(Origin::from_path(path).error(FileFault::NoManifests));
    }
    Ok(files)
}

/// Returns every file under a folder that is not hidden, in order of name.
pub fn under(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    walk(folder).map_err(|error| Origin::from_path(folder).error(error))
}

fn walk(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    // Hidden entries are editors' leftovers, or a mounted ConfigMap's second copy of everything.
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();

        if entry.file_type()?.is_dir() {
            files.extend(walk(&path)?);
        } else {
            files.push(path);
        }
    }
    Ok(files)
}

/// Reads a file, or standard input for `-`. A byte order mark selects UTF-16, which PowerShell's `>` writes.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let origin = Origin::from_path(path);
    let bytes = read_bounded(path).map_err(|fault| origin.error(fault))?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let line_of = |position: usize| origin.at(text[..position].split('\n').count());
    // The YAML parser takes a NUL for the end of the file, and would lose the rest.
    if let Some(position) = text.find('\0') {
        return Err(line_of(position).error(FileFault::Nul));
    }
    if is_malformed {
        let position = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        return Err(line_of(position).error(FileFault::Encoding(encoding.name())));
    }
    // Files joined by `cat` keep each one's byte order mark.
    Ok(text.replace("\n\u{feff}", "\n"))
}

fn read_bounded(path: &Path) -> Result<Vec<u8>, FileFault> {
    static HAS_READ_STDIN: AtomicBool = AtomicBool::new(false);
    if path == "-" && HAS_READ_STDIN.swap(true, Ordering::Relaxed) {
        return Err(FileFault::StdinAgain);
    }
    let too_large = FileFault::TooLarge { mebibytes: MAX_FILE_BYTES >> 20 };
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else if fs::metadata(path)?.len() > MAX_FILE_BYTES {
        return Err(too_large);
    } else {
        Box::new(fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(too_large);
    }
    Ok(bytes)
}
