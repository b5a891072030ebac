//! From the imported tensors to a checked entry: the dtypes and bounds of its outputs, the rewrites, and its graph.

use std::collections::HashMap;

use gearsmith_core::moves::{Condition, Rearrangement};
use gearsmith_core::{Contraction, DType, Dim};

use super::{Ends, Request, last_tokens};
use crate::diagnostics::{Diagnostics, Severity};
use crate::frontend::onnx::import::Fault;
use crate::frontend::onnx::proto::ValueInfo;
use crate::frontend::onnx::state::Slot;
use crate::ir::builder::{GraphBuilder, Tensor, live};
use crate::ir::{Entry, Expr, Op, StateSlot, Symbol, ValueId};
use crate::passes::rewrite::{self, Output, linearize};
use crate::source::Place;

impl<'a> Request<'a> {
    /// Rewrites the tensors of the outputs, and lists them as the graph of an entry.
    pub(super) fn finish<'g>(
        &mut self,
        mut entry: Entry,
        graph: &'g GraphBuilder<'g>,
        mut tensors: Vec<Tensor<'g>>,
        Ends { shapes, outputs, types, state, .. }: Ends<'a, '_>,
    ) -> Option<Entry> {
        let typed = self.model.graph.outputs.iter().rev().filter(|output| output.kind.is_some());
        let declared: HashMap<&str, _> = typed.map(|output| (&*output.name, output)).collect();
        let dtypes: Vec<DType> = outputs
            .iter()
            .zip(&tensors)
            .map(|(name, tensor)| self.output_dtype(name, declared.get(name).copied(), tensor, types))
            .collect::<Option<_>>()?;
        self.check_format(&tensors)?;
        for (name, &tensor) in outputs.iter().zip(&tensors) {
            let bounded = declared.get(name).map_or(Ok(()), |output| bound(output, tensor, &shapes.of_outputs));
            bounded
                .map_err(|cause| {
                    _ = self.diagnostics.error(self.place, format!("the model's output `{name}`: {cause}"))
                })
                .ok()?;
        }
        entry.model_nodes = self.model.graph.nodes.iter().map(|node| node.name.clone()).collect();
        tensors.extend(graph.take_checks(0, &tensors));
        let as_imported = tensors.clone();
        entry.dumps = self.fuse(&entry, &mut tensors)?;
        for name in last_tokens(self.options) {
            let Some(output) = outputs.iter().position(|own| *own == name.as_str()) else { continue };
            let fail = |cause| _ = self.diagnostics.error(&name.place(), format!("`{name}` {cause}"));
            tensors[output] = rewrite::last_token(&tensors, output).map_err(fail).ok()?;
        }
        let slot = |(name, &Slot { output, .. }): (&String, &Slot<'_>)| StateSlot {
            name: name.clone(),
            input: shapes.inputs.iter().position(|input| input.name.value == *name).map(ValueId),
            output: outputs.iter().position(|own| Some(*own) == output).map(|at| ValueId(shapes.inputs.len() + at)),
        };
        entry.state = state.iter().map(slot).collect();
        let listed = |tensors: &[Tensor<'_>]| {
            let (mut entry, (results, checks)) = (entry.clone(), tensors.split_at(outputs.len()));
            let outputs = outputs.iter().zip(results).zip(&dtypes);
            let outputs = outputs.map(|((&name, &tensor), &dtype)| Output { name: name.into(), tensor, dtype });
            linearize(&mut entry, &Vec::from_iter(outputs), checks, self.place);
            entry
        };
        let mut entry = listed(&tensors);
        if entry.check(&mut Diagnostics::default()) {
            return Some(entry);
        }
        // If the graph had the fault before its rewrites too, it is reported there, in the model's own nodes and
        // layout.
        _ = listed(&as_imported).check(self.diagnostics) && entry.check(self.diagnostics);
        None
    }

    fn output_dtype(
        &mut self,
        name: &str,
        declared: Option<&ValueInfo>,
        tensor: Tensor<'_>,
        types: &HashMap<&str, DType>,
    ) -> Option<DType> {
        let own = declared.map_or(Ok(tensor.dtype), |output| output.tensor().map(|(dtype, _)| dtype));
        // Only the model can say which float a kernel of the user's gives.
        let is_custom = tensor.labels.first().is_some_and(|label| self.options.kernel_for(&label.kind).is_some());
        let agrees = |own: DType| own == tensor.dtype || (is_custom && own.is_float() && tensor.dtype.is_float());
        let mismatch =
            |own| format!("is declared as {own}, but its node gives {}; a `Cast` can convert it", tensor.dtype);
        let own = own
            .and_then(|own| if agrees(own) { Ok(own) } else { Err(mismatch(own)) })
            .map_err(|cause| _ = self.diagnostics.error(self.place, format!("the model's output `{name}` {cause}")))
            .ok()?;
        Some(types.get(name).or(types.get("").filter(|_| own.is_float())).copied().unwrap_or(own))
    }

    /// Runs the passes, tells of them as `log` asks, and returns the graphs for `ge.debugDir`.
    fn fuse(&mut self, entry: &Entry, outputs: &mut [Tensor<'_>]) -> Option<Vec<(String, String)>> {
        let gears: Vec<_> = (0..entry.gears.len())
            .map(Some)
            .chain(entry.gears.is_empty().then_some(None))
            .map(|gear| entry.ranges(gear))
            .collect();
        let ([logs_passes, logs_fusions], mut dumps) = (self.options.logs(), Vec::new());
        let done = rewrite::run(outputs, self.options, &gears, &mut |pass| {
            if self.options.debug_dir().is_some() {
                dumps.push((format!("{:02}_{}", dumps.len(), pass.name), dump(entry, pass.outputs)));
            }
            if logs_passes {
                let message = format!(
                    "{}: {} made {} changes, and left {} operations",
                    entry.name.value,
                    pass.name,
                    pass.fused.len(),
                    live(pass.outputs).iter().filter(|tensor| !tensor.inputs.is_empty()).count()
                );
                let note = self.diagnostics.report(Severity::Note, &Place::Nowhere, message);
                let listed = pass.fused.iter().map(|labels| {
                    labels.iter().rev().map(|label| format!("`{}`", label.name)).collect::<Vec<_>>().join(", ")
                });
                note.help.extend(listed.filter(|_| logs_fusions));
            }
        });
        let fault = |(x, cause): (Tensor<'_>, _)| Fault {
            node: x.labels.first().cloned().unwrap_or_default(),
            cause,
            is_of_form: true,
        };
        done.map(|()| dumps).map_err(|failure| self.report(Severity::Error, &[fault(failure)])).ok()
    }

    /// Refuses an `input_format` that is not that in which the first convolution gets an input.
    fn check_format(&mut self, outputs: &[Tensor<'_>]) -> Option<()> {
        let Some((is_nhwc, place)) = &self.format else { return Some(()) };
        for convolution in
            live(outputs).into_iter().filter(|x| matches!(x.op, Op::Contract(Contraction::Convolution(_))))
        {
            let (mut x, mut is_turned) = (convolution.inputs[0], false);
            while let (Op::Map(_), _) | (_, Some((Rearrangement::Cast | Rearrangement::Permute([0, 3, 1, 2, ..]), _))) =
                (&x.op, x.view())
            {
                is_turned |= matches!(x.view(), Some((Rearrangement::Permute(_), _)));
                x = x.inputs.iter().copied().find(|input| input.data().is_none()).unwrap_or(x.inputs[0]);
            }
            if matches!(x.op, Op::Input(_)) && is_turned != *is_nhwc {
                let [said, own] = [*is_nhwc, is_turned].map(|is_nhwc| if is_nhwc { "NHWC" } else { "NCHW" });
                self.diagnostics
                    .error(place, format!("`input_format` is {said}, but the model takes `{}` as {own}", x.name()))
                    .help(format!("set it to {own}"));
                return None;
            }
        }
        Some(())
    }
}

/// Has each call check those dims of an output that `bounds` limits.
fn bound(output: &ValueInfo, tensor: Tensor<'_>, bounded: &[Symbol]) -> Result<(), String> {
    tensor.graph.labels.replace(tensor.labels.clone());
    for (declared, dim) in output.tensor()?.1.unwrap_or_default().iter().zip(&tensor.shape) {
        let Some(&Symbol { bounds: (least, most), .. }) = bounded.iter().find(|it| it.name == declared.name) else {
            continue;
        };
        tensor.graph.require((Condition::AtMost, [dim.clone(), Expr::constant(most)]))?;
        tensor.graph.require((Condition::AtLeast, [dim.clone(), Expr::constant(least)]))?;
    }
    Ok(())
}

/// The graph that `entry` would have if it were to compute these tensors.
fn dump(entry: &Entry, roots: &[Tensor<'_>]) -> String {
    let mut entry = entry.clone();
    // Listing a graph may fix constants. An attempt that returns `None` undoes that.
    roots[0].graph.lineage.attempt(|| {
        linearize(&mut entry, &[], roots, &Place::Nowhere);
        None::<()>
    });
    // A fault is for the check to report, and only leaves the shapes out.
    _ = entry.infer_types();
    entry.to_string()
}
