//! A case with its buffers, ready for Gearsmith to run.

use std::hint::black_box;

use anyhow::{Result, bail};
use gearsmith::{DType, Float, Input, Output, Plan, Session, Tensor, Weights, Workspace, bf16};

use crate::cases::Case;
use crate::timing;

pub struct Call {
    pub inputs: Vec<Tensor>,
    /// As they were before they were packed.
    pub weights: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    pub plan: Plan,
    workspace: Workspace,
}

impl Call {
    /// Draws the inputs, plans, and runs once.
    pub fn new(session: &Session, case: &Case, dtype: DType) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(0);
        let draw = |shape: &Vec<usize>| match dtype {
            DType::F32 => uniform::<f32>(&mut random, shape),
            DType::BF16 => uniform::<bf16>(&mut random, shape),
            _ => bail!("the benchmarks are built for f32 and bf16, not {dtype}"),
        };
        let mut inputs = case.shapes.iter().map(draw).collect::<Result<Vec<_>>>()?;
        let weights = inputs.split_off(case.entry.inputs().len());
        let named: Vec<_> = case.entry.weights().zip(weights.iter().map(Tensor::view)).collect();
        let session = &session.with_weights(&Weights::pack(case.entry, &named)?);
        let specs: Vec<_> = inputs.iter().map(|input| Some(input.spec())).collect();
        let plan = case.entry.plan(session, &specs, &case.attributes)?;
        let outputs = plan.call(&mut inputs.iter().map(Input::from).collect::<Vec<_>>()[..])?;
        Ok(Self { inputs, weights, outputs, workspace: plan.workspace(), plan })
    }

    /// Takes a turn at [`Plan::run`], with the checks that it makes on every call.
    pub fn turn(&mut self) -> f64 {
        let mut inputs: Vec<Input<'_>> = self.inputs.iter().map(Input::from).collect();
        let mut outputs: Vec<Output<'_>> = self.outputs.iter_mut().map(Output::from).collect();
        timing::turn(|| self.plan.run(&mut inputs[..], &mut outputs[..], &mut self.workspace).expect("it ran before"))
    }

    /// Takes a turn with another plan for the same shapes, so that both meet the same addresses.
    pub fn turn_with(&mut self, plan: &Plan) -> f64 {
        (self.plan, self.workspace) = (plan.clone(), plan.workspace());
        self.turn()
    }

    /// Takes a turn at copying the first input, on one thread.
    pub fn copy_turn(&self, to: &mut Tensor) -> f64 {
        timing::turn(|| black_box(to.as_bytes_mut().unwrap()).copy_from_slice(self.inputs[0].as_bytes().unwrap()))
    }
}

fn uniform<T: Float>(random: &mut fastrand::Rng, shape: &[usize]) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(T::DTYPE, shape)?;
    tensor.as_mut_slice()?.fill_with(|| T::from_f32(random.f32() * 6.0 - 3.0));
    Ok(tensor)
}

/// The elements of an f32 or bf16 tensor.
pub fn widen(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(match tensor.dtype() {
        DType::BF16 => tensor.as_slice::<bf16>()?.iter().map(|value| value.to_f32()).collect(),
        _ => tensor.as_slice()?.to_vec(),
    })
}
