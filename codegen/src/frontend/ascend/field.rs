//! One key of a notation with its value, and what bears on how that is read.

use std::fmt;

use crate::span::Span;

/// Where a value was written. It means the same everywhere, but what Ascend's tools accept differs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// A flag, a spec or an attribute.
    Flags,
    /// `[ascend_context]`, the home of the bracket notation.
    Context,
    /// `[ge_graph_options]`.
    Graph,
    /// A section that only MindSpore Lite has, and that needs no format.
    Lite,
    /// Any other section of a config.
    Build,
}

/// One key of a notation and its value.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub key: &'static str,
    pub value: Span<'a>,
    pub dialect: Dialect,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Nchw,
    Nhwc,
    Nd,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nchw => "NCHW",
            Self::Nhwc => "NHWC",
            Self::Nd => "ND",
        })
    }
}
