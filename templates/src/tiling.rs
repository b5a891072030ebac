//! Tiling structs for the host side of an Ascend C operator.

use std::fmt;

use serde::Serialize;

use crate::render;

/// `NAME_tiling.h`.
#[derive(Serialize)]
pub struct TilingHeader {
    /// An identifier.
    pub name: String,
    pub operators: Vec<TilingOperator>,
}

/// One node of an entry.
#[derive(Serialize)]
pub struct TilingOperator {
    /// The identifier that it is registered under.
    pub op_type: String,
    /// Lines for its comment.
    pub notes: Vec<String>,
    /// The structs that `data` holds, each after those that it holds in turn.
    pub nested: Vec<TilingStruct>,
    pub data: TilingStruct,
    /// The fields of `data` and of its structs, as a gear has them.
    pub members: Vec<TilingMember>,
    pub gears: Vec<TilingGear>,
}

#[derive(Serialize)]
pub struct TilingMember {
    pub name: String,
    pub field: TilingField,
    /// The structs that lead to the field, each followed by a dot.
    pub path: String,
}

#[derive(Serialize)]
pub struct TilingStruct {
    pub name: String,
    pub fields: Vec<TilingField>,
}

#[derive(Clone, Serialize)]
pub struct TilingField {
    pub name: String,
    /// The type, of an element if there is a `length`.
    pub element: String,
    pub length: Option<usize>,
    pub is_struct: bool,
}

/// One variant of a gear.
#[derive(Serialize)]
pub struct TilingGear {
    /// As `batch=1, seq=77`.
    pub dims: String,
    pub dtype: String,
    pub key: u64,
    pub blocks: u32,
    /// A literal for each member.
    pub values: Vec<String>,
}

impl fmt::Display for TilingHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("tiling.h.tera"), self, f)
    }
}
