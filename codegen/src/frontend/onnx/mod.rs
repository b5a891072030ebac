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
use gearsmith_core::limits;
use prost::Message;

pub(super) use self::entries::Request;
use self::proto::ReadBeside;

/// The opsets whose operators are known.
const OPSETS: std::ops::RangeInclusive<i64> = 6..=29;

/// A file that has been parsed, with its external data.
pub(crate) struct Model {
    graph: proto::Graph,
    /// By domain, name and overload.
    functions: HashMap<[String; 3], proto::Function>,
    opset: i64,
}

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

/// The version of the standard operators among some imports. An error is worded to follow the name of their owner.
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
