//! The test specs, as a crate of their own, so that a change to the harness does not compile them again.

gearsmith::include_spec!("../specs/maps.toml");
gearsmith::include_spec!("../specs/rows.toml");
include!(concat!(env!("OUT_DIR"), "/plain.rs"));

/// The text and the entries of each spec.
pub static SPECS: &[(&str, &[&gearsmith::Entry])] = &[
    (include_str!("../../specs/maps.toml"), maps::ENTRIES),
    (include_str!("../../specs/rows.toml"), rows::ENTRIES),
    (include_str!(concat!(env!("OUT_DIR"), "/plain.toml")), plain::ENTRIES),
];
