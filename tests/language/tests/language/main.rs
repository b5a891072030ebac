//! Runs kernels that users could have written.

mod graphs;
mod random;
mod random_exact;
mod row_form;
mod tile_form;
