//! The Ascend tiling export: a struct for each node, and its values for each gear that binds every dim.

use gearsmith_core::{AscendHardware, AscendOperand, AscendTiling, DType, Listed, Role, TilingKey};
use gearsmith_templates::{TilingField, TilingGear, TilingHeader, TilingMember, TilingOperator, TilingStruct};

use super::{stems, tile_structs, tile_values};
use crate::diagnostics::Diagnostics;
use crate::ir::{Entry, ValueId};
use crate::library::Library;
use crate::lower::{Kernel, Pool, Step, Variant};
use crate::names::type_ident;

/// Has users' tiling functions run. Each request is an entry, a variant, a node, the rows, the hardware's four numbers,
/// and the shape of each operand; each answer is the blocks and the bytes.
pub(crate) type Evaluate<'a> = dyn FnMut(&[String]) -> Result<Vec<(u32, Vec<u8>)>, Diagnostics> + 'a;

/// `hardware` gives the hardware to tile an entry for. The header is of no use if `diagnostics` gains an error.
pub(crate) fn tiling_header(
    library: &Library,
    hardware: &mut dyn FnMut(&Entry, &mut Diagnostics) -> AscendHardware,
    evaluate: &mut Evaluate<'_>,
    diagnostics: &mut Diagnostics,
) -> TilingHeader {
    let lowered = library.lowered();
    let mut nodes = Vec::new();
    for (position, (entry, variants)) in lowered.entries.iter().enumerate() {
        let hardware = hardware(entry, diagnostics);
        nodes.extend((0..entry.graph.nodes.len()).map(|index| TiledNode {
            entry,
            position,
            variants,
            index,
            hardware,
        }));
    }
    let labels: Vec<String> = nodes.iter().map(TiledNode::label).collect();
    let op_types = stems(labels.iter().map(String::as_str)).into_iter().map(|stem| op_type(&stem));
    let operators =
        nodes.iter().zip(op_types).filter_map(|(node, name)| node.export(&lowered.pool, name, evaluate, diagnostics));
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
    /// The entry's position in the library.
    position: usize,
    variants: &'a [Variant],
    index: usize,
    hardware: AscendHardware,
}

impl TiledNode<'_> {
    fn label(&self) -> String {
        let name = &self.entry.name.value;
        if self.entry.graph.nodes.len() == 1 { name.clone() } else { format!("{name} node{}", self.index) }
    }

    fn export(
        &self,
        pool: &Pool,
        op_type: String,
        evaluate: &mut Evaluate<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Option<TilingOperator> {
        let (entry, node, name) = (self.entry, &self.entry.graph.nodes[self.index], format!("{op_type}TilingData"));
        let mut notes = vec![format!("Node {} of `{}`: {}.", self.index, entry.name.value, node.kind)];
        let (nested, data) = match (node.op.kernel(), node.op.tile()) {
            (Some(_), None) => (Vec::new(), standard_struct(name)),
            (None, _) => {
                let (kind, family) =
                    (&node.kind, if node.op.contraction().is_some() { "a contraction" } else { "a move" });
                diagnostics.warning(&node.place, format!("`{kind}` is left out: {family} is tiled for the CPU alone"));
                return None;
            }
            (_, Some(tile)) => match tile_structs::read(tile, &name) {
                Ok(structs) => structs,
                Err(cause) => {
                    let kind = &node.kind;
                    diagnostics.warning(&node.place, format!("the tiling struct of `{kind}` is left out: {cause}"));
                    return None;
                }
            },
        };
        let (members, size) = tile_values::members(&data, &nested);
        let gears = match node.op.tile() {
            None => self.gears(pool, diagnostics)?,
            Some(_) => self
                .gears_of_tiles(pool, (&members, size), evaluate)
                .map_err(|errors| diagnostics.extend(errors))
                .ok()?,
        };
        if !gears.is_empty() {
            let AscendHardware { cores, local_bytes, block_bytes, buffers } = self.hardware;
            notes.push(format!(
                "Gears for cores={cores}, local_bytes={local_bytes}, block_bytes={block_bytes}, buffers={buffers}."
            ));
        }
        notes.push("For any shape that has no values here, call GetAscendTiling in the C library.".into());
        let members = members.into_iter().map(|(member, _)| member).collect();
        Some(TilingOperator { op_type, notes, nested, data, members, gears })
    }

    fn gears_of_tiles(
        &self,
        pool: &Pool,
        (members, size): (&[(TilingMember, usize)], usize),
        evaluate: &mut Evaluate<'_>,
    ) -> Result<Vec<TilingGear>, Diagnostics> {
        let (entry, node, mut requests, mut gears) =
            (self.entry, &self.entry.graph.nodes[self.index], Vec::new(), Vec::new());
        let AscendHardware { cores, local_bytes, block_bytes, buffers } = self.hardware;
        for (number, variant) in self.variants.iter().enumerate().filter(|(_, variant)| variant.key.is_aligned()) {
            let (Some(gear), &Step::Tile { kernel }) = (variant.gear, &variant.steps[self.index]) else { continue };
            let (Kernel::Tile { tiler, .. }, Some(own), Some(tile)) =
                (pool.kernels[kernel].item, node.op.kernel(), node.op.tile())
            else {
                continue;
            };
            let Some(shapes) = &pool.tilers[tiler].item.shapes else { continue };
            let rows = tile.with_patterns(|patterns| patterns.rows(&shapes[tile.inputs.len()]));
            let dims = Vec::from_iter(shapes.iter().map(|shape| Listed(shape).to_string().replace(' ', ""))).join(" ");
            requests.push(format!(
                "{} {number} {} {rows} {cores} {local_bytes} {block_bytes} {buffers} {dims}",
                self.position, self.index
            ));

            let values = own.spread_inputs(&node.inputs).into_iter().chain(node.outputs.iter().copied().map(Some));
            let dtype = |value: ValueId| entry.graph.values[value].ty.dtype.unwrap_or(variant.dtype);
            let operands = values.zip(shapes).filter_map(|(value, shape)| Some((dtype(value?), &shape[..])));
            gears.push((entry.describe_gear(gear), variant.dtype, self.hardware.key_of_tiles(variant.key, operands)));
        }
        let answers = if requests.is_empty() { Vec::new() } else { evaluate(&requests)? };
        if answers.len() != gears.len() || answers.iter().any(|(_, bytes)| bytes.len() != size) {
            return Err(Diagnostics::at(&node.place, "its tiling struct has another size than its declaration shows"));
        }
        let gear = |((dims, dtype, key), (blocks, bytes)): ((String, DType, TilingKey), (u32, Vec<u8>))| {
            let values =
                members.iter().map(|(member, at)| tile_values::literal(&member.field, &bytes[*at..])).collect();
            TilingGear { dims, dtype: dtype.to_string(), key: key.value(), blocks, values }
        };
        Ok(gears.into_iter().zip(answers).map(gear).collect())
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
                values: tiling.fields().map(|(.., value)| value.to_string()).into(),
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
