//! Holds the contractions to references in f64: on every instruction set and on a GPU, at any strides, and with the same bits on
//! any number of threads. Each test draws its cases from a seed of its own.

mod attention;
mod call;
mod compression;
mod epilogues;
mod errors;
mod gpu;
mod paired;
mod products;
mod reference;
mod rounded;
mod weights;
mod windows;
