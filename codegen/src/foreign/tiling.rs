//! The Ascend tiling export: a struct for each node, and its values for each gear that binds every dim.

use gearsmith_core::{AscendHardware, AscendOperand, AscendTiling, Role};
use gearsmith_templates::{TilingField, TilingGear, TilingHeader, TilingOperator, TilingStruct};

use super::{stems, tile_structs};
use crate::diagnostics::Diagnostics;
use crate::ir::Entry;
use crate::library::Library;
use crate::lower::{Pool, Step, Variant};
use crate::names::type_ident;

/// `hardware` gives an entry's. The header is of no use if `diagnostics` gains an error.
pub(crate) fn tiling_header(
    library: &Library,
    hardware: &mut dyn FnMut(&Entry, &mut Diagnostics) -> AscendHardware,
    diagnostics: &mut Diagnostics,
) -> TilingHeader {
    let lowered = library.lowered();
    let mut nodes = Vec::new();
    for (entry, variants) in &lowered.entries {
        let hardware = hardware(entry, diagnostics);
        nodes.extend((0..entry.graph.nodes.len()).map(|index| TiledNode { entry, variants, index, hardware }));
    }
    let labels: Vec<String> = nodes.iter().map(TiledNode::label).collect();
    let op_types = stems(labels.iter().map(String::as_str)).into_iter().map(|stem| op_type(&stem));
    let operators = nodes.iter().zip(op_types).filter_map(|(node, name)| node.export(&lowered.pool, name, diagnostics));
    TilingHeader { name: library.name().into(), operators: operators.collect() }
}

/// In camel case, as CANN names operators. Different stems stay different.
fn op_type(stem: &str) -> String {
    let camel = type_ident(&format!("op_{stem}")).to_string();
    if stem.starts_with(|first: char| first.is_ascii_digit()) {
        format!("OP{}", &camel[2..])
    } else {
        camel[2..].into()
    }
}

struct TiledNode<'a> {
    entry: &'a Entry,
    variants: &'a [Variant],
    index: usize,
    hardware: AscendHardware,
}

impl TiledNode<'_> {
    fn label(&self) -> String {
        let name = &self.entry.name.value;
        if self.entry.graph.nodes.len() == 1 { name.clone() } else { format!("{name} node{}", self.index) }
    }

    fn export(&self, pool: &Pool, op_type: String, diagnostics: &mut Diagnostics) -> Option<TilingOperator> {
        let (entry, node, name) = (self.entry, &self.entry.graph.nodes[self.index], format!("{op_type}TilingData"));
        let mut notes = vec![format!("TiledNode {} of `{}`: {}.", self.index, entry.name.value, node.kind)];
        let (nested, data, gears) = match (node.op.kernel(), node.op.tile()) {
            (Some(_), None) => (Vec::new(), standard_struct(name), self.gears(pool, diagnostics)?),
            (None, _) => {
                let (kind, family) =
                    (&node.kind, if node.op.contraction().is_some() { "a contraction" } else { "a move" });
                diagnostics.warning(&node.place, format!("`{kind}` is left out: {family} is tiled for the CPU alone"));
                return None;
            }
            (_, Some(tile)) => match tile_structs::read(tile, &name) {
                Ok((nested, data)) => (nested, data, Vec::new()),
                Err(cause) => {
                    let kind = &node.kind;
                    diagnostics.warning(&node.place, format!("the tiling struct of `{kind}` is left out: {cause}"));
                    return None;
                }
            },
        };
        if !gears.is_empty() {
            let AscendHardware { cores, local_bytes, block_bytes, buffers } = self.hardware;
            notes.push(format!(
                "Gears for cores={cores}, local_bytes={local_bytes}, block_bytes={block_bytes}, buffers={buffers}."
            ));
        }
        notes.push(match node.op.tile() {
            None => "For any shape that has no values here, call GetAscendTiling in the C library.".into(),
            Some(_) => "Its values come from the kernel's own tiling function.".into(),
        });
        Some(TilingOperator { op_type, notes, nested, data, gears })
    }

    /// `None` comes with an error.
    fn gears(&self, pool: &Pool, diagnostics: &mut Diagnostics) -> Option<Vec<TilingGear>> {
        let entry = self.entry;
        let mut gears = Vec::new();
        // Here the shape alone decides the alignment, so one variant of each pair stands for both.
        for variant in self.variants.iter().filter(|variant| variant.key.is_aligned()) {
            let (Some(gear), &Step::Exact { wiring, tiling, .. }) = (variant.gear, &variant.steps[self.index]) else {
                continue;
            };
            let (wiring, geometry) = (&pool.wirings[wiring].item, pool.tilings[tiling].item.geometry());
            let operands: Vec<_> = (wiring.wires.iter())
                .map(|wire| AscendOperand {
                    dtype: entry.graph.values[wire.value].ty.dtype.unwrap_or(variant.dtype),
                    per_row: wire.role == Role::PerRow,
                })
                .collect();
            let tiling = match AscendTiling::new(&geometry, &wiring.profile, &operands, &self.hardware) {
                Ok(tiling) => tiling,
                Err(cause) => {
                    diagnostics.error(&entry.name.place, format!("cannot tile gear {}: {cause}", gear + 1));
                    return None;
                }
            };
            gears.push(TilingGear {
                dims: entry.describe_gear(gear),
                dtype: variant.dtype.to_string(),
                key: tiling.key(variant.key, &operands, &self.hardware).value(),
                blocks: tiling.blocks,
                values: tiling.fields().map(|(.., value)| value).into(),
            });
        }
        Some(gears)
    }
}

/// The struct of the map and row families.
fn standard_struct(name: String) -> TilingStruct {
    let field = |(name, bytes, _): (&str, usize, u64)| TilingField {
        name: name.into(),
        element: format!("uint{}_t", 8 * bytes),
        length: None,
        is_struct: false,
    };
    TilingStruct { name, fields: AscendTiling::default().fields().map(field).into() }
}
