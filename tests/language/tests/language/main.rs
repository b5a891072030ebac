//! Runs kernels that users could have written.

mod as_in_rust;
mod graphs;
mod random;
mod random_exact;
mod row_form;
mod tile_form;
