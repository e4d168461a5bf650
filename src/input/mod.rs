//! Reads YAML and JSON files as people save them. Every file that penstock is given comes through here.
//!
//! ```text
//! files (bytes to text) -> documents (text to JSON) -> manifests (objects) -> objects (an index)
//! ```

pub mod documents;
pub mod error;
pub mod files;
pub mod fluid_profile;
mod lookalikes;
pub mod manifests;
pub mod objects;
pub mod unfinished;
mod yaml;
