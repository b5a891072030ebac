//! The stated limits. Past one comes a refusal that names it, before anything is expanded or emitted.

/// Dims of a tensor.
pub const RANK: usize = 8;
/// Gears of an entry.
pub const GEARS: usize = 256;
/// Distinct kernels of a spec, unless `max_kernels` raises it.
pub const KERNELS: usize = 4096;
/// Bytes of a spec, a config or a kernel file.
pub const SOURCE_BYTES: usize = 4 << 20;
/// Nodes of a graph, and operations of a kernel.
pub const NODES: usize = 100_000;
/// Labels in a `stream_label_file`.
pub const STREAM_LABELS: usize = 30;
/// Nesting of an expression.
pub const DEPTH: usize = 128;
/// Tensors that one kernel reads and writes; each part of a split row counts.
pub const OPERANDS: usize = 16;
/// Non-tensor parameters of one kernel.
pub const ATTRIBUTES: usize = 16;
/// Per-row values that one kernel carries between its passes.
pub const ROW_VALUES: usize = 32;
/// Intermediate rows that one kernel keeps between its passes. Any others are recomputed.
pub const KEPT_ROWS: usize = 2;
/// Maps that run in the epilogue of one contraction. Any more run on their own.
pub const EPILOGUE: usize = 4;
/// Reductions of one kernel.
pub const REDUCTIONS: usize = 16;
/// Steps in all variants of an entry.
pub const STEPS: usize = 2_000_000;
/// Parts that a row is split into or joined from.
pub const PARTS: usize = 8;
/// Running totals of one kernel.
pub const SCANS: usize = 4;
/// Elements of a row that a kernel numbers, so that an `f32` holds each index.
pub const INDEXED: usize = 1 << 24;
/// Heads, queries and keys of attention with a score function, so that an `f32` holds their sums too.
pub const SCORED: usize = 1 << 22;

/// No dim is longer, so that "up to the largest integer" is seen to mean "to the end".
pub const LONGEST: usize = 1 << 48;
