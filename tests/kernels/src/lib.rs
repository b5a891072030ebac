//! The test specs, as a crate of their own, so that a change to the harness does not compile them again.

include!(concat!(env!("OUT_DIR"), "/maps.rs"));
include!(concat!(env!("OUT_DIR"), "/rows.rs"));
include!(concat!(env!("OUT_DIR"), "/plain.rs"));

/// The text and the entries of each spec.
pub static SPECS: &[(&str, &[&gearsmith::Entry])] = &[
    (include_str!("../../specs/maps.toml"), maps::ENTRIES),
    (include_str!("../../specs/rows.toml"), rows::ENTRIES),
    (include_str!(concat!(env!("OUT_DIR"), "/plain.toml")), plain::ENTRIES),
];

/// The CUDA source of each.
pub static CUDA: &[&str] = &[
    include_str!(concat!(env!("OUT_DIR"), "/maps.cu")),
    include_str!(concat!(env!("OUT_DIR"), "/rows.cu")),
    include_str!(concat!(env!("OUT_DIR"), "/plain.cu")),
];
