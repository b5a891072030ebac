//! Plans the steps that run on a GPU, and settles which later nodes a library's call takes on.

use gearsmith_core::contraction::Product;
use gearsmith_core::{Alignment, Contraction, DType, Dims, GpuFusion, GpuSchedule, GpuTiling};

use super::planner::Planner;
use super::{CudaWork, Epilogue, GpuNode, GpuWork, Work};
use crate::TensorSpec;
use crate::definition::{Node, ShapeRule};
use crate::error::{Result, refuse};
use crate::kernel::{CudaCode, CudaKernel, Wiring};
use crate::weights::Concatenation;

impl Planner<'_> {
    pub fn cuda_work(
        &mut self,
        node: &Node,
        wiring: &'static Wiring,
        offered: [&[&'static CudaKernel]; 2],
        tiling: Option<&GpuTiling>,
    ) -> Result<CudaWork> {
        let (frame, profile) = (self.frame(node, wiring)?, &wiring.profile);
        let geometry = self.geometry(&frame, wiring)?;
        let best = GpuSchedule::choose(profile, &geometry);
        let gpu = self.session.gpu().expect("only a session on a GPU reaches these steps");
        let pick = |kernels: &[&'static CudaKernel]| {
            // A map has no order to keep, so any pack will do.
            let packs = |kernel: &CudaKernel| !profile.reduces || kernel.pack == best.pack(profile, &geometry);
            let serving = kernels.iter().filter(|kernel| kernel.schedule.serves(best) && packs(kernel));
            match serving.min_by_key(|kernel| kernel.schedule.held().abs_diff(best.held())) {
                Some(&kernel) => Ok((kernel, kernel.function(self.session.device(), gpu)?)),
                None => refuse!(Shape, "no kernel was built for rows of {} elements", geometry.axis),
            }
        };
        let picked = [pick(offered[0])?, pick(offered[1])?];
        let tiling = tiling.copied().unwrap_or_else(|| GpuTiling::new(picked[0].0.schedule, profile, &geometry));
        if tiling.blocks > GpuTiling::MOST_BLOCKS {
            refuse!(Shape, "{} elements need more blocks than a GPU can launch", geometry.elements());
        }
        Ok(CudaWork { wiring, kernels: picked.map(|it| it.0), functions: picked.map(|it| it.1), tiling, frame })
    }

    pub fn gpu_op(
        &mut self,
        node: &'static Node,
        code: &'static CudaCode,
        task: GpuWork,
        epilogue: Option<Epilogue>,
    ) -> Result<Work> {
        let Self { definition, session, values, readers, .. } = self;
        GpuNode { definition, session, node, code, epilogue, values, readers }.gpu_op(task).map(Work::GpuOp)
    }

    pub fn gpu_contraction(
        &mut self,
        index: usize,
        contraction: &'static Contraction,
        code: &'static CudaCode,
        fusion: GpuFusion,
    ) -> Result<Work> {
        let (nodes, task) = (&self.definition.nodes[index..], || GpuWork::Contraction(contraction));
        let (node, output) = (&nodes[0], nodes[0].outputs[0].0);
        if let Some(Concatenation { values, axis, whole }) =
            self.concatenations.iter().find(|it| it.values.contains(&output))
        {
            let before =
                values.iter().take_while(|&&value| value != output).map(|&value| self.spec(value).shape()[*axis]);
            return Ok(Work::View { of: values[0], offset: (before.sum::<usize>() * whole.dtype().size()) as isize });
        }
        self.contract(node, contraction)?;
        match (fusion, contraction) {
            (GpuFusion::Score(score), Contraction::Attention(own)) => {
                self.check_scored(node, contraction)?;
                return self.gpu_op(node, code, GpuWork::Scored(own, score), None);
            }
            (GpuFusion::Products(count), Contraction::Product(product)) => {
                if let Some(joined) = self.join(product, &nodes[..=count]) {
                    return self.as_wholes(joined, |planner| planner.gpu_op(node, code, task(), None));
                }
            }
            (GpuFusion::Epilogue { addend, relu }, _) => {
                let epilogue =
                    Epilogue { output: nodes[1].outputs[0].0, addend: addend.map(|at| nodes[1].inputs[at].0), relu };
                // The library may have no kernel with it.
                if self.suits(node, &epilogue)?
                    && let Ok(work) = self.gpu_op(node, code, task(), Some(epilogue))
                {
                    self.is_fused_away[output] = true;
                    return Ok(work);
                }
            }
            _ => {}
        }
        // The image between a window and its epilogue lies as the others do.
        let is_nchw = contraction.window().is_some_and(|window| !window.channels_last);
        if is_nchw && self.definition.prefer_nhwc && self.definition.is_intermediate(output) {
            self.values[output] = self.values[output].map(TensorSpec::channels_last);
        }
        self.gpu_op(node, code, task(), None)
    }

    /// Whether an epilogue goes element for element with a node's result, and has one dtype. This defines its output.
    fn suits(&mut self, node: &Node, epilogue: &Epilogue) -> Result<bool> {
        let sums = self.spec(node.outputs[0].0);
        self.define(epilogue.output, sums.shape())?;
        let dtype = self.spec(epilogue.output).dtype();
        let is_alike =
            |value: usize| self.values[value].is_some_and(|it| it.shape() == sums.shape() && it.dtype() == dtype);
        Ok(self.has_floats(node) && dtype.is_float() && epilogue.addend.is_none_or(is_alike))
    }

    /// Whether a node has terms to sum, and they are no bytes.
    fn has_floats(&self, node: &Node) -> bool {
        let factors = [0, 1].map(|position| self.spec(node.inputs[position].0));
        factors.iter().all(|factor| !factor.is_empty() && factor.dtype() != DType::U8)
    }

    /// The weights, any biases and the outputs of products, if each of those can be one tensor.
    fn join(&mut self, product: &Product, nodes: &[Node]) -> Option<Vec<Concatenation>> {
        let (definition, contraction) = (self.definition, Contraction::Product(*product));
        for node in nodes {
            let is_alike = matches!(node.shapes, ShapeRule::Contraction(own) if own == contraction);
            let is_own = |port: &(usize, _)| definition.weight(port.0).is_some() && self.readers[port.0] == 1;
            let is_plain = node.inputs.len() == nodes[0].inputs.len() && node.inputs[1..].iter().all(is_own);
            (is_alike && is_plain && self.has_floats(node)).then_some(())?;
            // An error is reported when that node's turn comes.
            let (shape, y) = (self.contract(node, &contraction).ok()?, node.outputs[0].0);
            let (columns, size) = (*shape.last()?, self.spec(y).dtype().size());
            let has_rows = node.inputs[2..].iter().all(|bias| self.spec(bias.0).shape() == [columns]);
            let is_aligned = (columns * size).is_multiple_of(Alignment::BYTES);
            (has_rows && is_aligned && definition.is_intermediate(y)).then_some(())?;
        }
        let concatenate = |values: Vec<usize>, from_last: usize| {
            let (first, specs) = (self.spec(values[0]), Vec::from_iter(values.iter().map(|&value| self.spec(value))));
            let (mut shape, axis): (Dims, _) =
                (first.shape().iter().copied().collect(), first.shape().len() - 1 - from_last);
            shape[axis] = specs.iter().map(|spec| spec.shape()[axis]).sum();
            let kind = |&value: &usize| (self.spec(value).dtype(), definition.values[value].dtype);
            let whole = TensorSpec::new(first.dtype(), shape)
                .ok()
                .filter(|_| values.iter().all(|it| kind(it) == kind(&values[0])))?;
            Some(Concatenation { values, axis, whole })
        };
        let inputs = (1..nodes[0].inputs.len()).map(|position| {
            let values = nodes.iter().map(|node| node.inputs[position].0).collect();
            concatenate(values, usize::from(position == 1 && product.transpose_b))
        });
        inputs.chain([concatenate(nodes.iter().map(|node| node.outputs[0].0).collect(), 0)]).collect()
    }

    /// Plans with each first value standing for its whole concatenation.
    fn as_wholes(
        &mut self,
        mut joined: Vec<Concatenation>,
        plan: impl FnOnce(&mut Self) -> Result<Work>,
    ) -> Result<Work> {
        let firsts = Vec::from_iter(joined.iter().map(|it| self.values[it.values[0]].replace(it.whole)));
        let work = plan(self)?;
        for (Concatenation { values, whole, .. }, first) in joined.iter_mut().zip(firsts) {
            // The step may have chosen another dtype for a weight.
            (*whole, self.values[values[0]]) = (self.spec(values[0]), first);
            for &value in values.iter() {
                self.values[value] =
                    Some(TensorSpec::strided(whole.dtype(), self.spec(value).shape(), whole.strides())?);
            }
        }
        self.concatenations.append(&mut joined);
        Ok(work)
    }
}
