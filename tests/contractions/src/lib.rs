//! The kernels of the tests: those of `specs`, and those that the build script draws.

include!(concat!(env!("OUT_DIR"), "/written.rs"));
include!(concat!(env!("OUT_DIR"), "/drawn.rs"));
include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
include!(concat!(env!("OUT_DIR"), "/external.rs"));
include!(concat!(env!("OUT_DIR"), "/sparse.rs"));
include!(concat!(env!("OUT_DIR"), "/formats.rs"));
include!(concat!(env!("OUT_DIR"), "/halves.rs"));

#[cfg(doctest)]
#[doc = include_str!("../../../docs/contractions.md")]
struct Manual;

/// The spec of [`drawn`].
pub const DRAWN: &str = include_str!(concat!(env!("OUT_DIR"), "/drawn.toml"));

/// The weights files of [`embedded`], [`external`] and [`sparse`].
pub const FILES: [&[u8]; 3] = [
    include_bytes!(concat!(env!("OUT_DIR"), "/embedded.weights")),
    include_bytes!(concat!(env!("OUT_DIR"), "/external.weights")),
    include_bytes!(concat!(env!("OUT_DIR"), "/sparse.weights")),
];

/// The CUDA source of each spec.
pub static CUDA: &[&str] = &[
    include_str!(concat!(env!("OUT_DIR"), "/written.cu")),
    include_str!(concat!(env!("OUT_DIR"), "/drawn.cu")),
    include_str!(concat!(env!("OUT_DIR"), "/embedded.cu")),
    include_str!(concat!(env!("OUT_DIR"), "/external.cu")),
    include_str!(concat!(env!("OUT_DIR"), "/sparse.cu")),
];
