//! Gearsmith's macros. Use them through the `gearsmith` crate.
