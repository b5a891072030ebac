//! CUDA C++: the loops of each schedule, which are the same for every spec, and a spec's formulas and kernels.
//!
//! Every name in these contexts is an identifier that the generator made, and holds no text of a user's.

use std::fmt;

use serde::Serialize;

use crate::render;

/// What every kernel is written against. It includes no header, so NVRTC alone compiles it.
#[derive(Serialize)]
pub struct Support {
    /// The lengths of the arrays that the runtime passes.
    pub dims: usize,
    pub scalars: usize,
    /// The threads of a block in these two schedules.
    pub column_threads: usize,
    pub tile_threads: usize,
}

/// The kernels that are the same for every spec, as far as it needs them. This follows [`Support`] in a file.
#[derive(Serialize)]
pub struct Builtins {
    pub dims: usize,
    pub threads: usize,
    pub line_threads: usize,
    /// Every dtype, in the order in which the runtime numbers them.
    pub dtypes: Vec<String>,
    pub has_lines: bool,
    pub has_pooling: bool,
    /// In the order of their numbers; none if no step reads pixels.
    pub pixel_formats: Vec<PixelFormat>,
    pub most_pixels: usize,
    pub scores: Vec<Score>,
    pub attention: Vec<PlainAttention>,
    pub on_tensor_cores: Vec<Attention>,
}

#[derive(Serialize)]
pub struct PixelFormat {
    pub bytes: usize,
    pub order: [usize; 3],
    pub is_yuv: bool,
}

/// A score function of attention.
#[derive(Serialize)]
pub struct Score {
    pub name: String,
    /// Statements for a head and a query, and then for a score and a key.
    pub row: Vec<String>,
    pub element: Vec<String>,
    pub result: String,
}

#[derive(Serialize)]
pub struct PlainAttention {
    pub symbol: String,
    pub score: String,
}

#[derive(Serialize)]
pub struct Attention {
    pub symbol: String,
    pub dtype: &'static str,
    pub size: usize,
    pub mask: &'static str,
    pub score: String,
}

/// Formulas, and the kernels made of them. This follows [`Support`] in a file.
#[derive(Serialize)]
pub struct Kernels {
    pub formulas: Vec<Formula>,
    pub kernels: Vec<Kernel>,
}

#[derive(Serialize)]
pub struct Formula {
    pub name: String,
    pub operands: Vec<Operand>,
    /// The type of each output.
    pub stored: Vec<&'static str>,
    /// The outputs that are summed across rows.
    pub summed: Vec<String>,
    /// Statements per row, before the first pass and after the last.
    pub start: Vec<String>,
    pub finish: Vec<String>,
    pub passes: Vec<Pass>,
}

#[derive(Serialize)]
pub struct Operand {
    pub class: String,
    pub name: String,
}

#[derive(Serialize)]
pub struct Pass {
    pub totals: Vec<Total>,
    pub total_names: Vec<String>,
    /// Its running totals, each with its type if it is new.
    pub carries: Vec<String>,
    /// The operands that it reads.
    pub loads: Vec<String>,
    /// Statements per element, and per row afterwards.
    pub element: Vec<String>,
    pub row: Vec<String>,
}

#[derive(Serialize)]
pub struct Total {
    pub name: String,
    pub fold: String,
    /// Its place among the formula's reductions.
    pub number: usize,
}

#[derive(Serialize)]
pub struct Kernel {
    pub symbol: String,
    pub formula: String,
    pub dtype: &'static str,
    pub operands: usize,
    pub threads: usize,
    pub schedule: &'static str,
    pub held: usize,
    pub pack: usize,
    pub tight: bool,
    pub access: &'static str,
    /// The type that numbers rows and elements.
    pub index: &'static str,
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            include_str!("storage.cuh.tera"),
            include_str!("math.cuh.tera"),
            include_str!("threads.cuh.tera"),
            include_str!("integers.cuh.tera"),
            include_str!("operands.cuh.tera"),
        ];
        render(&parts.join("\n"), self, f)
    }
}

impl fmt::Display for Builtins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (include_str!("elements.cuh.tera"), true),
            (include_str!("moves.cuh.tera"), true),
            (include_str!("lines.cuh.tera"), self.has_lines),
            (include_str!("pooling.cuh.tera"), self.has_pooling),
            (include_str!("pixels.cuh.tera"), !self.pixel_formats.is_empty()),
            (include_str!("attention.cuh.tera"), !self.attention.is_empty()),
            (include_str!("tensor_cores.cuh.tera"), !self.on_tensor_cores.is_empty()),
        ];
        let wanted: Vec<&str> = parts.into_iter().filter_map(|(part, is_wanted)| is_wanted.then_some(part)).collect();
        render(&wanted.join("\n"), self, f)
    }
}

impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("kernels.cu.tera"), self, f)
    }
}
