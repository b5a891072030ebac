//! Users' Cargo projects.

mod generated;
mod new;
mod packages;
