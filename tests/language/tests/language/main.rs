//! Runs kernels that users could have written.

mod graphs;
mod random;
mod row_form;
mod tile_form;
