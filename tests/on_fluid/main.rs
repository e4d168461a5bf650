//! What only the real Fluid can show. Run these through `tests/fluid`.

mod getting_started;
