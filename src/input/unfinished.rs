//! Tells the sources of kustomize and Helm from finished manifests.

use std::path::Path;

use super::error::{FileError, FileFault, Origin};
use super::files;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const CHART: &str = "Chart.yaml";

/// Refuses a path whose manifests are not what would reach the cluster, and gives the command that builds them.
pub fn check(path: &Path) -> Result<(), FileError> {
    let files = if path.is_dir() { files::under(path)? } else { vec![path.into()] };
    // The outermost folder is the one to build.
    let sources = files.iter().filter_map(|file| Some((file.parent()?, builder(file.file_name()?.to_str()?)?)));
    let Some((folder, builder)) = sources.min_by_key(|(folder, _)| folder.components().count()) else { return Ok(()) };
    let folder = if folder == "" { ".".into() } else { folder.to_string_lossy() };
    let command = format!("{builder} {}", shlex::try_quote(&folder).unwrap_or_default());
    Err(Origin::from_path(path).error(FileFault::Unfinished { command }))
}

fn builder(file_name: &str) -> Option<&'static str> {
    if KUSTOMIZATIONS.contains(&file_name) {
        Some("kubectl kustomize")
    } else {
        (file_name == CHART).then_some("helm template")
    }
}
