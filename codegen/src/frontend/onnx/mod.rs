//! An ONNX file: its messages, its tensors, and what its operators mean.

mod ends;
mod entries;
mod images;
mod import;
mod inputs;
mod node;
mod operators;
mod order;
#[cfg(test)]
mod page;
mod proto;
mod scope;
mod state;

use std::collections::HashMap;

use bytes::Bytes;
use gearsmith_core::{DType, Listed, element_count, limits};
use prost::Message;

pub(super) use self::entries::Request;
use crate::ir::builder::Span;
use crate::source::TensorData;

/// The opsets whose operators are known.
const OPSETS: std::ops::RangeInclusive<i64> = 6..=29;

/// A file that has been parsed, with its external data.
pub(crate) struct Model {
    graph: proto::Graph,
    /// By domain, name and overload.
    functions: HashMap<[String; 3], proto::Function>,
    opset: i64,
}

/// Gives the whole of a file beside the model, or says why not.
type ReadBeside<'a> = dyn FnMut(&str) -> Result<Bytes, String> + 'a;

impl Model {
    pub fn parse(bytes: Vec<u8>, read: &mut ReadBeside<'_>) -> Result<Self, String> {
        if bytes.starts_with(b"version https://git-lfs") {
            return Err("it is a Git LFS pointer, not the model itself; run `git lfs pull`".into());
        }
        let damaged = |cause: String| format!("it is not an ONNX model, or it is truncated: {cause}");
        let mut model = proto::Model::decode(Bytes::from(bytes)).map_err(|cause| damaged(cause.to_string()))?;
        let mut graph = model.graph.ok_or_else(|| damaged("it has no graph".into()))?;
        let opset = opset(&model.opsets, *OPSETS.end()).map_err(|cause| format!("it {cause}"))?;
        if graph.nodes.len() > limits::NODES {
            return Err(format!("it has {} nodes, over the limit of {}", graph.nodes.len(), limits::NODES));
        }
        complete(&mut graph.nodes, &mut graph.initializers, read)?;
        model.functions.iter_mut().try_for_each(|function| complete(&mut function.nodes, &mut [], read))?;
        let functions = model
            .functions
            .into_iter()
            .map(|it| ([it.domain.clone(), it.name.clone(), it.overload.clone()], it))
            .collect();
        Ok(Self { graph, functions, opset })
    }
}

/// The version of the standard operators among some imports. An error goes on from the name of their owner.
fn opset(imports: &[proto::Opset], default: i64) -> Result<i64, String> {
    let opset = imports.iter().find(|opset| is_standard(&opset.domain)).map_or(default, |opset| opset.version);
    let (first, last) = OPSETS.into_inner();
    if OPSETS.contains(&opset) {
        return Ok(opset);
    }
    Err(format!("has opset {opset}, but Gearsmith reads {first} to {last}; `onnx.version_converter` changes that"))
}

fn is_standard(domain: &str) -> bool {
    domain.is_empty() || domain == "ai.onnx"
}

/// Sorts the nodes, names each that has no name after its first output, and brings in the external data.
fn complete(
    nodes: &mut Vec<proto::Node>,
    tensors: &mut [proto::Tensor],
    read: &mut ReadBeside<'_>,
) -> Result<(), String> {
    for tensor in tensors.iter_mut().filter(|tensor| tensor.is_external) {
        tensor.raw =
            tensor.external_bytes(read).map_err(|cause| format!("the external data of `{}`: {cause}", tensor.name))?;
    }
    order::sort(nodes);
    for node in nodes {
        if node.name.is_empty() {
            node.name = node.outputs.first().unwrap_or(&node.kind).clone();
        }
        for attribute in &mut node.attributes {
            complete(&mut Vec::new(), attribute.tensor.as_mut_slice(), read)?;
            attribute
                .graph
                .iter_mut()
                .try_for_each(|graph| complete(&mut graph.nodes, &mut graph.initializers, read))?;
        }
    }
    Ok(())
}

impl proto::Tensor {
    fn external_bytes(&self, read: &mut ReadBeside<'_>) -> Result<Bytes, String> {
        let field = |key: &str| self.external.iter().find(|pair| pair.key == key).map(|pair| &*pair.value);
        let number =
            |key| field(key).map(|text| text.parse().map_err(|_| format!("its {key} is `{text}`"))).transpose();
        let location = field("location").ok_or("it names no file")?;
        let (file, offset): (_, usize) = (read(location)?, number("offset")?.unwrap_or(0));
        let end = number("length")?.map_or(file.len().max(offset), |length| offset.saturating_add(length));
        if end > file.len() {
            return Err(format!("it ends at byte {end}, but `{location}` has {}", file.len()));
        }
        Ok(file.slice(offset..end))
    }

    fn data(&self) -> Result<TensorData, String> {
        let (dtype, shape) =
            (widened(self.dtype)?, self.dims.iter().map(|&dim| usize::try_from(dim).ok()).collect::<Option<Vec<_>>>());
        let counted =
            shape.filter(|shape| shape.len() <= limits::RANK).and_then(|shape| Some((element_count(&shape)?, shape)));
        let (count, shape) =
            counted.ok_or_else(|| format!("has shape {}, which is past the limits", Listed(&self.dims)))?;
        let mut bytes = Vec::new();
        bytes.extend(self.floats.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(self.longs.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(self.doubles.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(self.unsigned.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())));
        let span = narrow(self.dtype.into()).map(|(_, span)| span);
        let bits = if span.is_some() { 4 } else { 8 * dtype.size() };
        bytes.extend(self.ints.iter().flat_map(|value| value.to_le_bytes().into_iter().take(bits.div_ceil(8))));
        let bytes = if bytes.is_empty() {
            self.raw.clone()
        } else {
            bytes.splice(..0, self.raw.iter().copied());
            bytes.into()
        };
        let size = if bits < 8 { count.div_ceil(2) } else { count * (bits / 8) };
        if bytes.len() != size {
            return Err(format!("has {} bytes, but {dtype}{} takes {size}", bytes.len(), Listed(&shape)));
        }
        if let Some([_, most]) = span {
            let raw = |at: usize| i32::from(bytes[at / 2] >> (at % 2 * 4) & 15);
            let integers = (0..count).map(raw).map(|raw| if raw > most { raw - (1 << bits) } else { raw }.into());
            return Ok(TensorData::of_ints(dtype, shape, integers));
        }
        if cfg!(target_endian = "big") {
            let swapped = bytes.chunks_exact(dtype.size()).flat_map(|element| element.iter().rev().copied());
            return Ok(TensorData::new(dtype, shape, swapped.collect()));
        }
        Ok(TensorData { dtype, shape, bytes, grid: None })
    }
}

impl proto::ValueInfo {
    fn tensor(&self) -> Result<(DType, Option<&[proto::Dimension]>), String> {
        let tensor = self.kind.as_ref().and_then(|kind| kind.tensor.as_ref()).ok_or("is not a tensor")?;
        Ok((widened(tensor.dtype)?, tensor.shape.as_ref().map(|shape| &shape.dims[..])))
    }
}

/// For integers of 4 bits, the dtype that holds them and their span.
fn narrow(code: i64) -> Option<(DType, Span)> {
    match code {
        21 => Some((DType::U8, [0, 15])),
        22 => Some((DType::I8, [-8, 7])),
        _ => None,
    }
}

fn widened(code: i32) -> Result<DType, String> {
    narrow(code.into()).map_or_else(|| dtype(code), |(dtype, _)| Ok(dtype))
}

/// An error goes on from the tensor's name.
fn dtype(code: i32) -> Result<DType, String> {
    Ok(match code {
        1 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::Bool,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        16 => DType::BF16,
        _ => {
            let name = if code == 8 { "string".into() } else { format!("of ONNX's type {code}") };
            return Err(format!("is {name}, but the supported dtypes are {}", Listed(DType::ALL)));
        }
    })
}
