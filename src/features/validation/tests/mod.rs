//! What the author of a runtime or a class is told, in process.

mod risks;
mod writes;
