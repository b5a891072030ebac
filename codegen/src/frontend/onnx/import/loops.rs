//! `Loop` and `Scan`. One that is short, and whose turns the build can count, is unrolled. Any other runs in stages.

use std::collections::HashSet;

use gearsmith_core::moves::{Condition, Integer};
use gearsmith_core::{DType, Dim, DimOp, Move, limits};

use super::control::{is_lost, subgraph};
use super::{Importer, Results, sequences};
use crate::frontend::onnx::node::{Node, Outcome, axis};
use crate::frontend::onnx::proto;
use crate::frontend::onnx::scope::Named;
use crate::ir::builder::{Built, Tensor};
use crate::ir::{Expr, Op};

/// The most nodes that the unrolled turns have together. A loop that carries a sequence has no other way, and goes on
/// past this.
const MOST_UNROLLED: usize = 4096;

/// A `Loop` or a `Scan`.
struct Loop<'a, 'g> {
    body: &'a proto::Graph,
    most_turns: Option<Tensor<'g>>,
    /// What a `Scan` goes through, each with its axis.
    scanned: Vec<(Tensor<'g>, usize)>,
}

/// What a turn leaves, or what the first begins with.
#[derive(Clone)]
struct State<'a, 'g> {
    goes_on: Tensor<'g>,
    carried: Vec<Named<'a, 'g>>,
    /// The turn's parts of the gathered outputs, which are stacked along a new first dim.
    pieces: Vec<Named<'a, 'g>>,
}

impl<'a, 'g> Importer<'a, 'g> {
    pub(super) fn repeat(&mut self, node: &Node<'a, 'g>, named: &[Named<'a, 'g>]) -> Results<'a, 'g> {
        let own = Loop { body: subgraph(node, "body")?, most_turns: node.optional(0), scanned: Vec::new() };
        let (goes_on, carried) = (node.optional(1).unwrap_or(self.truth()), named.get(2..).unwrap_or_default().into());
        self.looped(&own, State { goes_on, carried, pieces: Vec::new() })
    }

    pub(super) fn scan(&mut self, node: &Node<'a, 'g>, named: &[Named<'a, 'g>]) -> Results<'a, 'g> {
        let (body, scanned) = (subgraph(node, "body")?, node.count("num_scan_inputs", 0)?);
        let count = named.len().checked_sub(scanned).filter(|_| node.opset > 8);
        let count = count.ok_or("it has too few inputs, or is of opset 8, whose form is not supported")?;
        let [axes, directions, output_axes, output_directions] =
            ["input_axes", "input_directions", "output_axes", "output_directions"]
                .map(|name| node.list(&format!("scan_{name}")).unwrap_or_default())
                .map(|list| move |index: usize| list.get(index).copied().unwrap_or(0));
        let input = |index: usize| {
            let (x, along) = node.input(count + index).and_then(|x| Ok((x, axis(axes(index), x.rank())?)))?;
            Ok((if directions(index) == 0 { x } else { x.reversed(along)? }, along))
        };
        let scanned = (0..scanned).map(input).collect::<Outcome<Vec<_>>>()?;
        let length = scanned[0].0.shape[scanned[0].1].clone();
        for (x, axis) in &scanned {
            self.graph.require((Condition::Scanned, [x.shape[*axis].clone(), length.clone()]))?;
        }
        let own = Loop { body, most_turns: Some(self.graph.int(&length)), scanned };
        let mut results =
            self.looped(&own, State { goes_on: self.truth(), carried: named[..count].into(), pieces: Vec::new() })?;
        for (index, result) in results.iter_mut().skip(count).enumerate() {
            let stacked = result.tensor()?.with_dims(0..1, std::slice::from_ref(&length))?;
            let (mut order, along) = (Vec::from_iter(1..stacked.rank()), axis(output_axes(index), stacked.rank())?);
            order.insert(along, 0);
            let turned = if output_directions(index) == 0 { stacked } else { stacked.reversed(0)? };
            *result = Named::Tensor(turned.permute(&order)?);
        }
        Ok(results)
    }

    fn truth(&self) -> Tensor<'g> {
        self.graph.ints(vec![1.into()], Vec::new(), DType::Bool)
    }

    /// Imports a loop. Its results are what it has carried, and then what it has gathered.
    fn looped(&mut self, own: &Loop<'a, 'g>, first: State<'a, 'g>) -> Results<'a, 'g> {
        let before = self.mark();
        if let Some(results) = self.unrolled(own, first.clone())? {
            return Ok(results);
        }
        self.rewind(before);
        self.staged(own, first)
    }

    /// Imports the body once. `None` comes with a fault.
    fn turn(
        &mut self,
        own: &Loop<'a, 'g>,
        index: Tensor<'g>,
        carried: Vec<Named<'a, 'g>>,
        condition: Option<&Expr>,
    ) -> Outcome<Option<State<'a, 'g>>> {
        self.count += 1;
        if self.count + own.body.nodes.len() >= limits::NODES {
            return Err(format!("with each of its turns, the model is over the limit of {} nodes", limits::NODES));
        }
        let slice = |&(x, axis): &(Tensor<'g>, usize)| match index.ints().and_then(|ints| ints[0].known()) {
            Some(known) => x.at(axis, known as usize).map(Named::Tensor),
            None => x.gather(axis, index).map(Named::Tensor),
        };
        let (is_scan, count, slices) =
            (!own.scanned.is_empty(), carried.len(), own.scanned.iter().map(slice).collect::<Outcome<_>>()?);
        // The body says whether these two are scalars or lists.
        let ranked = |(x, declared): (Tensor<'g>, &proto::ValueInfo)| {
            let is_list = declared.tensor().is_ok_and(|(_, dims)| dims.is_some_and(|dims| !dims.is_empty()));
            x.unsqueeze(0, is_list.into()).map(Named::Tensor)
        };
        let counted = [index, self.truth()].into_iter().zip(&own.body.inputs).filter(|_| !is_scan);
        let counted = counted.map(ranked).collect::<Outcome<_>>()?;
        let mut carried = self.body(own.body, [counted, carried, slices].concat(), condition)?;
        if carried.len() < count + usize::from(!is_scan) {
            return Err("its body has too few outputs".into());
        }
        if is_lost(&carried) {
            return Ok(None);
        }
        let goes_on = if is_scan { self.truth() } else { carried.remove(0).tensor()? };
        Ok(Some(State { goes_on, pieces: carried.split_off(count), carried }))
    }

    fn unrolled(&mut self, own: &Loop<'a, 'g>, mut state: State<'a, 'g>) -> Outcome<Option<Vec<Named<'a, 'g>>>> {
        let number = |x: Tensor<'g>| Ok::<_, String>(x.sizes()?.and_then(|ints| ints.first()?.known()));
        let Some(most) = own.most_turns.map_or(Ok(Some(i64::MAX)), number)? else { return Ok(None) };
        let (before, mut turns) = (self.mark(), Vec::new());
        let must = state.carried.iter().any(|value| matches!(value, Named::Sequence(_)));
        // Exporters give a `while` loop the greatest count that there is.
        if !must
            && (MOST_UNROLLED as i64..i32::MAX.into()).contains(&most.saturating_mul(own.body.nodes.len() as i64 + 1))
        {
            return Ok(None);
        }
        while (turns.len() as i64) < most {
            match number(state.goes_on)? {
                Some(0) => break,
                Some(_) if must || self.count - before.nodes <= MOST_UNROLLED => {}
                _ => return Ok(None),
            }
            let Some(next) = self.turn(own, self.graph.int(turns.len() as i64), state.carried, None)? else {
                return Ok(Some(Vec::new()));
            };
            state = next;
            turns.push(state.pieces.iter().map(Named::tensor).collect::<Outcome<Vec<_>>>()?);
        }
        // Only the body can tell the shapes of what it would have gathered.
        if turns.is_empty() && own.body.outputs.len() > state.carried.len() + usize::from(own.scanned.is_empty()) {
            return Ok(None);
        }
        for index in 0..state.pieces.len() {
            let pieces = Vec::from_iter(turns.iter().map(|turn| turn[index]));
            state.carried.push(Named::Tensor(sequences::joined(&pieces, 0, true)?));
        }
        Ok(Some(state.carried))
    }

    /// The body is imported for the shapes that it begins with, and again for as long as more dims turn out to vary.
    fn staged(&mut self, own: &Loop<'a, 'g>, first: State<'a, 'g>) -> Results<'a, 'g> {
        let (graph, symbols, before) = (self.graph, self.graph.symbols(), self.mark());
        let tensors = |values: &[Named<'a, 'g>]| {
            let all = values.iter().map(Named::tensor).collect::<Outcome<Vec<_>>>();
            all.map_err(|_| "it carries a sequence, so the build must know how often it runs".to_owned())
        };
        let has_turn = |index: Tensor<'g>, goes_on: Tensor<'g>| {
            let goes_on = goes_on.reshape(&[])?;
            own.most_turns.map_or(Ok(goes_on), |most| index.less(most.reshape(&[])?)?.combine(Integer::And, goes_on))
        };
        // The last slot that is carried counts the turns.
        let initial = [tensors(&first.carried)?, vec![graph.int(0)]].concat();
        let is_reached = graph.int(&graph.guard.borrow().clone().unwrap_or(Expr::constant(1))).not()?.not()?;
        let has_turns = has_turn(graph.int(0), first.goes_on)?.combine(Integer::And, is_reached)?;
        let enter = graph.enter(has_turns, &initial, &self.outer_tensors(own))?;
        let declared = |result: usize| own.body.outputs.get(result + usize::from(own.scanned.is_empty()));
        let (runs, name) = (&enter.shape[1], |result: usize| declared(result).map_or("", |it| &it.name));

        let mut types =
            Vec::from_iter(initial.iter().map(|x| (x.dtype, Vec::from_iter(x.shape.iter().cloned().map(Some)))));
        let (next, state) = loop {
            let held = |(slot, ty): (usize, &(DType, Vec<_>))| enter.held(slot, ty.clone(), name(slot))?.only_if(runs);
            let mut held = types.iter().enumerate().map(held).collect::<Outcome<Vec<_>>>()?;
            let index = held.pop().expect("it counts its turns");
            let Some(state) = self.turn(own, index, held.into_iter().map(Named::Tensor).collect(), Some(runs))? else {
                return Ok(Vec::new());
            };
            let (next, earlier) = ([tensors(&state.carried)?, vec![index.plus(1.0)?]].concat(), types.clone());
            for (slot, ((dtype, dims), x)) in types.iter_mut().zip(&next).enumerate() {
                if x.rank() != dims.len() || (x.dtype != *dtype && !(x.dtype.is_float() && dtype.is_float())) {
                    return Err(format!("its turns change the dtype or the rank of `{}`", name(slot)));
                }
                dims.iter_mut().zip(&x.shape).for_each(|(dim, own)| _ = dim.take_if(|dim| dim != own));
            }
            if types == earlier {
                break (next, state);
            }
            self.rewind(before);
        };

        let mut inputs = vec![enter, has_turn(next[next.len() - 1], state.goes_on)?.cast(DType::I64)?.only_if(runs)?];
        for (x, (dtype, _)) in next.iter().zip(&types) {
            inputs.push(x.copied(*dtype)?);
        }
        for piece in tensors(&state.pieces)? {
            let dims = piece.shape.iter().map(|dim| (!dim.mentions(|symbol| symbol >= symbols)).then(|| dim.clone()));
            types.push((piece.dtype, [None].into_iter().chain(dims).collect()));
            inputs.push(piece.unsqueeze(0, 1)?.copied(piece.dtype)?);
        }
        // Each turn has to pass the checks of the body.
        inputs.extend(graph.take_checks(before.checks, &inputs));
        let again = graph.add(
            Op::Move(Move::Again { gathered: state.pieces.len(), parts: inputs.len() }, Vec::new()),
            &inputs,
            DType::Bool,
        )?;
        let results = types.into_iter().enumerate().filter(|(slot, _)| *slot != first.carried.len());
        let result = |(output, (slot, ty)): (usize, (usize, (DType, _)))| {
            let x = again.held(slot, ty.clone(), name(output))?.copied(ty.0)?;
            if output < first.carried.len() { Ok(x) } else { as_declared(x, &ty.1, declared(output)) }
        };
        results.enumerate().map(result).map(|x| x.map(Named::Tensor)).collect()
    }

    /// What the turns read from outside, but for the constants.
    fn outer_tensors(&mut self, own: &Loop<'a, 'g>) -> Vec<Tensor<'g>> {
        let mut names = HashSet::new();
        own.body.nodes.iter().for_each(|node| node.reads(&mut names));
        names.extend(own.body.outputs.iter().map(|output| &*output.name));
        let mut names = Vec::from_iter(names);
        names.sort_unstable();
        let mut tensors = Vec::from_iter(own.scanned.iter().map(|it| it.0).chain(own.most_turns));
        for name in names {
            match self.scope.find(name, self.graph) {
                Ok(Named::Tensor(x)) => tensors.push(x),
                Ok(Named::Sequence(items)) => tensors.extend(items.iter()),
                _ => {}
            }
        }
        tensors.retain(|x| x.data().is_none());
        tensors
    }
}

/// What a loop has gathered. Without a turn, a dim that only the turns could tell is as the body declares it, or else 0.
fn as_declared<'g>(x: Tensor<'g>, known: &[Option<Expr>], declared: Option<&proto::ValueInfo>) -> Built<'g> {
    let declared = declared.and_then(|it| it.tensor().ok()?.1).filter(|dims| dims.len() + 1 == x.rank());
    let (mut shape, is_empty) = (x.shape.clone(), Expr::constant(1).apply(DimOp::Sub, &x.shape[0]));
    for (axis, dim) in (1..).zip(declared.unwrap_or_default()).filter(|(axis, _)| known[*axis].is_none()) {
        let size = Expr::constant(dim.size.and_then(|size| size.try_into().ok()).unwrap_or(0));
        shape[axis] = shape[axis].apply(DimOp::Add, &size.apply(DimOp::Mul, &is_empty));
    }
    x.reshape(&shape)
}
