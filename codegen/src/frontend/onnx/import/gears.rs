//! A model that cannot be imported with its dims open, imported for each gear. Each is a branch that its shapes take.

use gearsmith_core::{Dim, DimOp};

use super::control::is_lost;
use super::{Fault, Importer};
use crate::frontend::onnx::node::Outcome;
use crate::frontend::onnx::proto;
use crate::frontend::onnx::scope::{Level, Named};
use crate::ir::{Entry, Expr};

impl<'a> Importer<'a, '_> {
    /// Defines the `outputs`. Every call must match a gear.
    pub fn run_for_each_gear(
        &mut self,
        entry: &Entry,
        nodes: &[&'a proto::Node],
        [inputs, outputs]: [&[&'a str]; 2],
    ) -> Outcome<()> {
        let (symbols, one) = (self.graph.symbols(), Expr::constant(1));
        let (mut results, mut is_left) = (Vec::new(), one.clone());
        let has_ranges = entry.gears.iter().flat_map(|gear| &gear.ranges).any(|(least, most)| least < most);
        for gear in 0..entry.gears.len() {
            let ranges = entry.ranges(Some(gear));
            let distance = |sum: Expr, &symbol: &usize| {
                let (own, (least, most)) = (Expr::symbol(symbol, &entry.symbols[symbol].name), ranges[symbol]);
                let above =
                    if most < usize::MAX { own.apply(DimOp::Sub, &Expr::constant(most)) } else { Expr::default() };
                sum.apply(DimOp::Add, &above).apply(DimOp::Add, &Expr::constant(least).apply(DimOp::Sub, &own))
            };
            let matches = one.apply(DimOp::Sub, &entry.geared.iter().fold(Expr::default(), distance));
            // The first that matches is taken. Exact gears cannot overlap, and keep their conditions short.
            let condition = matches.apply(DimOp::Min, &is_left);
            if has_ranges {
                is_left = is_left.apply(DimOp::Sub, &matches);
            }
            let mut level = Level { condition: Some(condition.clone()), ..Level::default() };
            for &name in inputs {
                let x = self.scope.find(name, self.graph)?.tensor()?.only_if(&condition)?;
                let pinned = x.reshape(&Vec::from_iter(x.shape.iter().map(|dim| dim.pinned(&ranges))))?;
                _ = pinned.name.set(name.into());
                level.values.insert(name, Named::Tensor(pinned));
            }
            self.scope.levels.push(level);
            let own = self.finish_level(nodes.iter().copied(), outputs.iter().copied())?;
            if is_lost(&own) {
                let told = |fault: &Fault| format!(", node `{}`: {}", fault.node.name, fault.cause);
                return Err(format!(
                    "gear {} ({}){}",
                    gear + 1,
                    entry.describe_gear(gear),
                    self.faults.first().map(told).unwrap_or_default()
                ));
            }
            results.push((condition, own));
        }
        for (index, &name) in outputs.iter().enumerate().filter(|(_, name)| !inputs.contains(name)) {
            let mut gears = results.iter().rev().map(|(condition, own)| (condition, own[index].clone()));
            let last = gears.next().ok_or("there are no gears")?.1;
            let merged = gears.try_fold(last, |later, (condition, own)| {
                self.merged([own, later], &[condition.clone(), one.apply(DimOp::Sub, condition)], symbols, name)
            })?;
            self.scope.define(name, merged);
        }
        Ok(())
    }
}
