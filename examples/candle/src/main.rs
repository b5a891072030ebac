//! Uses the kernel of `examples/fused` as an operator of candle, and checks it against candle's own operators.

use candle_core::{CpuStorage, CustomOp3, D, Device, Error, Layout, Result, Shape, Tensor, WithDType};
use gearsmith::{Element, Session, View, ViewMut};

struct SoftcapRms {
    session: Session,
    cap: f32,
    epsilon: f32,
}

/// Borrows a candle tensor, whatever its strides.
fn view<'a, T: Element + WithDType>((storage, layout): (&'a CpuStorage, &Layout)) -> Result<View<'a>> {
    let strides: Vec<isize> = layout.stride().iter().map(|&stride| stride as isize).collect();
    View::strided(&storage.as_slice::<T>()?[layout.start_offset()..], layout.dims(), strides).map_err(Error::wrap)
}

impl SoftcapRms {
    fn run<T: Element + WithDType>(&self, inputs: [(&CpuStorage, &Layout); 3]) -> Result<(CpuStorage, Shape)> {
        let [x, residual, gamma] = inputs.map(view::<T>);
        let (x, residual, gamma, shape) = (x?, residual?, gamma?, inputs[0].1.shape());
        let mut y = vec![T::default(); shape.elem_count()];
        let mut run = || {
            let plan = fused::softcap_rms::plan(
                &self.session,
                x.spec(),
                residual.spec(),
                gamma.spec(),
                self.cap,
                self.epsilon,
            )?;
            plan.run((x, residual, gamma), ViewMut::new(&mut y, shape.dims())?, &mut plan.workspace())
        };
        run().map_err(Error::wrap)?;
        Ok((T::to_cpu_storage_owned(y), shape.clone()))
    }
}

impl CustomOp3 for SoftcapRms {
    fn name(&self) -> &'static str {
        "softcap_rms"
    }

    fn cpu_fwd(
        &self,
        x: &CpuStorage,
        x_at: &Layout,
        residual: &CpuStorage,
        residual_at: &Layout,
        gamma: &CpuStorage,
        gamma_at: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let inputs = [(x, x_at), (residual, residual_at), (gamma, gamma_at)];
        match x {
            CpuStorage::BF16(_) => self.run::<gearsmith::bf16>(inputs),
            _ => self.run::<f32>(inputs),
        }
    }
}

fn main() -> Result<()> {
    let random = |shape: &[usize]| Tensor::randn(0f32, 20.0, shape, &Device::Cpu);
    let (x, residual, gamma) = (random(&[2304, 128])?.t()?, random(&[128, 2304])?, (random(&[2304])? / 40.0)?);
    let op = SoftcapRms { session: Session::new().map_err(Error::wrap)?, cap: 30.0, epsilon: 1e-6 };
    let fused = x.apply_op3_no_bwd(&residual, &gamma, &op)?;

    let h = (residual + (x / 30.0)?.tanh()? * 30.0)?;
    let rms = (h.sqr()?.mean_keepdim(D::Minus1)? + 1e-6)?.sqrt()?;
    let composed = h.broadcast_div(&rms)?.broadcast_mul(&(gamma + 1.0)?)?;
    let difference = (fused - composed)?.abs()?.max_all()?.to_scalar::<f32>()?;
    println!("The largest difference from candle's own operators is {difference:e}.");
    assert!(difference < 1e-4);
    Ok(())
}
