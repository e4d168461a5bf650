//! The commands.

pub mod answers;
pub mod causes;
mod commands;
pub mod doctor;
pub mod drift;
pub mod explain_jobs;
pub mod from_files;
pub mod inputs;
pub mod preview;
pub mod release;
pub mod rights;
pub mod yaml;
