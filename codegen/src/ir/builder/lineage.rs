//! What becomes of the tensors that a model stores: which constants were folded from them, and which became code.
//!
//! A session folds a replacement as the build folded the original. It cannot change code, so whatever reads the
//! elements of a constant for another purpose fixes that constant, and all that it was folded from.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use gearsmith_core::moves::{Indexing, Rearrangement};
use gearsmith_core::weights_file::checksum;
use gearsmith_core::{Arithmetic, DType, Dim, Move, Recipe};

use super::tensor::{GraphBuilder, Learned, Lineage, MOST_SHARED_BYTES, Reliance, Tensor, TensorDef};
use crate::ir::dag::{Binary, Unary};
use crate::ir::{Constant, Entry, Expr, Map, Op, ValueId};
use crate::source::TensorData;

impl<'g> GraphBuilder<'g> {
    /// A tensor of the model's file. Exporters write the numbers of a formula as `Constant` nodes, so a lone float is
    /// taken for a weight only if it is an initializer. So are bytes, which are zero points and never sizes.
    pub fn stored(&'g self, data: TensorData, is_initializer: bool) -> Tensor<'g> {
        self.allow_for(&data);
        let is_learned = (data.dtype.is_float() || data.dtype.is_byte()) && (is_initializer || data.count() > 1);
        if data.bytes.len() <= MOST_SHARED_BYTES && !is_learned {
            let tensor = self.constant(data);
            self.lineage.initializers.borrow_mut().extend(is_initializer.then_some(tensor.id));
            return tensor;
        }
        let (dtype, shape) = (data.dtype, Expr::constants(&data.shape));
        let tensor = self.push(Op::Constant(data.into()), &[], dtype, shape);
        self.lineage.learned.borrow_mut().insert(tensor.id, Learned { tensor, recipe: None });
        tensor
    }

    /// A weight that no session can make again from its sources. It counts as stored, and they do not unless they are
    /// read otherwise.
    pub fn derived(&'g self, data: TensorData, sources: &[Tensor<'g>]) -> Tensor<'g> {
        self.lineage.absorbed.borrow_mut().extend(sources.iter().map(|source| source.id));
        self.stored(data, true)
    }
}

impl TensorDef<'_> {
    /// Notes that the graph is right only for the elements that this constant has now.
    pub fn fix(&self) {
        self.graph.lineage.fixed.borrow_mut().push((Reliance::Elements, self.id));
    }

    /// Notes that the graph is right only while the elements of this constant are finite.
    pub fn keep_finite(&self) {
        self.graph.lineage.fixed.borrow_mut().push((Reliance::Finiteness, self.id));
    }
}

impl<'g> Lineage<'g> {
    /// Tries a rewrite. One that gives up leaves the graph as it was, and so has fixed nothing.
    pub fn attempt<T>(&self, rewrite: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.fixed.borrow().len();
        let result = rewrite();
        if result.is_none() {
            self.fixed.borrow_mut().truncate(before);
        }
        result
    }

    /// Runs `fold`, which computes `op` on constants, and records how its result came about.
    pub fn folding(
        &self,
        (op, inputs, dtype): (&Op, &[Tensor<'g>], DType),
        fold: impl FnOnce() -> Result<Option<Tensor<'g>>, String>,
    ) -> Result<Option<Tensor<'g>>, String> {
        let is_learned = |input: &Tensor<'g>| self.learned.borrow().contains_key(&input.id);
        let before = self.fixed.borrow().len();
        let can_repeat = inputs.iter().any(is_learned) && inputs.iter().all(|input| input.data().is_some());
        let recipe = can_repeat.then(|| recipe(op, inputs, dtype)).flatten();
        self.is_folding.set(recipe.is_some());
        let result = fold();
        self.is_folding.set(false);
        let result = result?;
        if recipe.is_some() || result.is_none() {
            self.fixed.borrow_mut().truncate(before);
        }

        let Some(tensor) = result else { return Ok(None) };
        let operands = &inputs[..recipe.map_or(0, |(_, count)| count)];
        let (used, read) = (operands.iter().filter(|operand| !is_learned(operand)), &inputs[operands.len()..]);
        used.chain(read).for_each(|input| input.fix());
        self.follow_initializers(inputs, tensor);
        let Some((recipe, _)) = recipe else { return Ok(Some(tensor)) };
        if tensor.data().is_some_and(|data| data.bytes.len() <= MOST_SHARED_BYTES) {
            let mut small = self.small.borrow_mut();
            let alike = small.entry(operands.iter().map(|operand| operand.id).collect()).or_default();
            match alike.iter().find(|(own, it)| *own == recipe && it.dtype == tensor.dtype && it.shape == tensor.shape)
            {
                Some(&(_, earlier)) => return Ok(Some(earlier)),
                None => alike.push((recipe, tensor)),
            }
        }
        self.learned.borrow_mut().insert(tensor.id, Learned { tensor, recipe: Some((recipe, operands.into())) });
        Ok(Some(tensor))
    }

    /// Integers that are folded from an initializer go into the file as it would. Floats may become code.
    fn follow_initializers(&self, inputs: &[Tensor<'g>], result: Tensor<'g>) {
        let mut initializers = self.initializers.borrow_mut();
        let sources = Vec::from_iter(inputs.iter().copied().filter(|input| initializers.contains(&input.id)));
        if result.dtype.is_float() {
            let is_data =
                |source: &Tensor<'g>| !inputs.iter().any(|input| input.dtype.is_float()) || source.dtype == DType::Bool;
            self.in_code.borrow_mut().extend(sources.into_iter().filter(is_data).map(|source| (source.id, source)));
        } else if !sources.is_empty() && result.data().is_some() {
            initializers.insert(result.id);
        }
    }

    /// The id of each stored tensor by its name, which no folded weight may take.
    pub fn names(&self) -> HashMap<String, usize> {
        let learned = self.learned.borrow();
        let stored = learned.values().filter(|it| it.recipe.is_none());
        stored.map(|it| (it.tensor.name().into(), it.tensor.id)).collect()
    }

    /// Gives an entry its constants. `values` has the entry's value for each of the `live` tensors that has one.
    pub fn attach(&self, entry: &mut Entry, live: &[Tensor<'g>], values: &HashMap<usize, ValueId>) {
        let learned = self.learned.borrow();
        let recipe = |id: usize| learned.get(&id).and_then(|it| it.recipe.as_ref());
        let with_ancestors = |mut pending: Vec<usize>| {
            let mut all = HashSet::new();
            while let Some(id) = pending.pop() {
                let operands = all.insert(id).then(|| recipe(id)).flatten().into_iter().flat_map(|it| &it.1);
                pending.extend(operands.map(|operand| operand.id));
            }
            all
        };
        let weights: Vec<Tensor<'g>> =
            live.iter().copied().filter(|tensor| tensor.data().is_some() && values.contains_key(&tensor.id)).collect();
        let reached = with_ancestors(weights.iter().map(|weight| weight.id).collect());
        // Sums that stay integers have no scale that could make up for a weight that is rounded anew.
        live.iter()
            .filter(|it| it.op.contraction().is_some() && it.dtype == DType::I32)
            .for_each(|it| it.inputs[1].fix());
        let absorbed = with_ancestors(self.absorbed.borrow().iter().copied().collect());
        // A new value would reach only some of its readers.
        learned
            .values()
            .filter(|it| absorbed.contains(&it.tensor.id) && reached.contains(&it.tensor.id))
            .for_each(|it| it.tensor.fix());
        let relied_on = |wanted| self.fixed.borrow().iter().filter(|it| it.0 == wanted).map(|it| it.1).collect();
        let mut fixed = with_ancestors(relied_on(Reliance::Elements));
        let mut finite = HashSet::<usize>::from_iter(relied_on(Reliance::Finiteness));
        finite.retain(|id| reached.contains(id) || !absorbed.contains(id));
        // A stored tensor that no weight stands for can have had no effect but on the code.
        let stored = || learned.values().filter(|it| it.recipe.is_none()).map(|it| it.tensor);
        fixed.extend(stored().map(|tensor| tensor.id).filter(|id| !reached.contains(id) && !absorbed.contains(id)));

        let in_code = self.in_code.borrow();
        fixed.extend(in_code.keys());

        let recipe = |id: usize| recipe(id).filter(|_| !fixed.contains(&id));
        let mut pending: Vec<Tensor<'g>> = (weights.iter().copied().chain(stored()).chain(in_code.values().copied()))
            .filter(|tensor| fixed.contains(&tensor.id) || finite.contains(&tensor.id) || recipe(tensor.id).is_some())
            .collect();
        let mut listed = BTreeMap::new();
        while let Some(tensor) = pending.pop() {
            if listed.insert(tensor.id, tensor).is_none() {
                pending.extend(recipe(tensor.id).into_iter().flat_map(|it| &it.1));
            }
        }
        let places: HashMap<usize, usize> = listed.keys().copied().zip(0..).collect();
        let constant = |tensor: &Tensor<'g>| {
            let Op::Constant(data) = &tensor.op else { unreachable!("only constants are folded") };
            let weight = values.get(&tensor.id).map(|&value| &*entry.graph.values[value].name);
            let is_stored = learned.get(&tensor.id).map_or(in_code.contains_key(&tensor.id), |it| it.recipe.is_none());
            let operands = |operands: &[Tensor<'g>]| operands.iter().map(|operand| places[&operand.id]).collect();
            Constant {
                name: weight.unwrap_or(tensor.name()).into(),
                is_named: weight.is_some() || is_stored,
                is_stored,
                stays_finite: finite.contains(&tensor.id),
                data: data.clone(),
                recipe: recipe(tensor.id).map(|(recipe, own)| (*recipe, operands(own))),
                fixed: fixed.contains(&tensor.id).then(|| checksum(&data.bytes)),
            }
        };
        let constants: Rc<[Constant]> = listed.values().map(constant).collect();
        for tensor in weights {
            if let Some(weight) = &mut entry.graph.values[values[&tensor.id]].weight {
                weight.is_literal =
                    !learned.contains_key(&tensor.id) && !self.initializers.borrow().contains(&tensor.id);
                weight.constant = places.get(&tensor.id).map(|&place| (constants.clone(), place));
            }
        }
        entry.constants = constants;
    }
}

/// How a session repeats an operation, if it can, and how many of the inputs it takes. The rest are part of the recipe.
pub(super) fn recipe(op: &Op, inputs: &[Tensor<'_>], dtype: DType) -> Option<(Recipe, usize)> {
    let arithmetic = |map: Map| match map {
        Map::Unary(Unary::Neg) => Some(Arithmetic::Neg),
        Map::Unary(Unary::Abs) => Some(Arithmetic::Abs),
        Map::Unary(Unary::Sqrt) => Some(Arithmetic::Sqrt),
        Map::Unary(Unary::Floor) => Some(Arithmetic::Floor),
        Map::Unary(Unary::Ceil) => Some(Arithmetic::Ceil),
        Map::Binary(Binary::Add) => Some(Arithmetic::Add),
        Map::Binary(Binary::Sub) => Some(Arithmetic::Sub),
        Map::Binary(Binary::Mul) => Some(Arithmetic::Mul),
        Map::Binary(Binary::Div) => Some(Arithmetic::Div),
        Map::Binary(Binary::Maximum) => Some(Arithmetic::Maximum),
        Map::Binary(Binary::Minimum) => Some(Arithmetic::Minimum),
        Map::Select => Some(Arithmetic::Select),
        Map::Unary(_) | Map::Binary(_) | Map::Compare(_) | Map::Integer(_) | Map::IntSelect | Map::Cast => None,
        Map::Quantize(_) | Map::Dequantize => None,
    };
    let recipe = match *op {
        _ if !dtype.has_kernels() => return None,
        Op::Map(Map::Binary(Binary::Pow)) => {
            let roots = [(0.5, Arithmetic::PowHalf), (-0.5, Arithmetic::PowMinusHalf)];
            return roots.iter().find(|root| Some(root.0) == inputs[1].scalar()).map(|root| (Recipe::Map(root.1), 1));
        }
        Op::Map(map) => Recipe::Map(arithmetic(map)?),
        Op::Move(Move::View(Rearrangement::Cast), _) if !(dtype.is_float() && inputs[0].dtype.is_float()) => {
            return None;
        }
        Op::Move(Move::View(view @ Rearrangement::Slice { .. }), ref sizes) => Recipe::View(view, sizes[0].known()?),
        Op::Move(Move::View(view), _) => Recipe::View(view, 0),
        Op::Move(Move::Concat { axis, .. }, _) if inputs.iter().all(|input| input.dtype == dtype) => {
            Recipe::Concat(axis)
        }
        Op::Move(Move::Gather(Indexing::Slices(axis)), _) => Recipe::Gather(axis),
        _ => return None,
    };
    Some((recipe, inputs.len()))
}
