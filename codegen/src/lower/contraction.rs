//! The steps of contractions.

use gearsmith_core::{Contraction, Listed, Space, Tuning};

use super::steps::{Case, Steps};
use super::{Step, bounds};

impl Steps<'_> {
    /// It has a blocking if the gear fixes every shape.
    pub fn contraction_step(&mut self, index: usize, contraction: &Contraction, case: &Case<'_>) -> Step {
        let (node, hardware, deterministic) =
            (&self.entry.nodes[index], self.hardware, self.entry.options.deterministic());
        let shape = |value: &Option<usize>| bounds::known(case.inferred.shapes[(*value)?].as_ref()?);
        let required = node.inputs.iter().zip(&node.operator.inputs).filter(|(_, input)| !input.optional);
        let inputs: Option<Vec<_>> = required.map(|(value, _)| shape(value)).collect();
        let blocking = inputs.zip(shape(&node.outputs[0])).map(|(inputs, output)| {
            let inputs: Vec<&[usize]> = inputs.iter().map(|shape| &shape[..]).collect();
            let problem = || {
                let shapes: Vec<String> = inputs.iter().map(|shape| Listed(shape).to_string()).collect();
                (shapes.join(" "), Space::of_contraction(contraction, (&inputs, &output), deterministic, &hardware))
            };
            let blocking = match self.tuning(index, case, problem) {
                Some((_, Tuning::Contraction(blocking))) => blocking,
                _ => contraction.blocking(&inputs, &output, &hardware),
            };
            let name = self.tiling_name(case);
            self.pool.blockings.share(blocking, || (name, blocking))
        });
        if node.over_ranks { Step::AllReduce { blocking } } else { Step::Contract { blocking, maps: node.epilogue } }
    }
}
