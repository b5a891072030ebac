//! An entry with some of its weights stored as integers, made without another build.

#![cfg(not(feature = "without-contractions"))]

use gearsmith_core::Contraction;
use gearsmith_core::contraction::{Bits, WeightFormat};

use crate::contraction::{Runner, runners};
use crate::definition::{Aligned, Definition, ShapeRule, Step, Supply, Variant, Weight};
use crate::{Result, Session};

/// A weight in another format. It is never freed.
#[derive(Clone, Copy)]
pub struct Rounded {
    weight: usize,
    format: WeightFormat,
    bytes: &'static Aligned<[u8]>,
}

impl Rounded {
    /// Of a weight that is in panels of floats.
    pub fn new(
        definition: &'static Definition,
        session: &Session,
        weight: usize,
        format: WeightFormat,
    ) -> Result<Self> {
        Ok(Self { weight, format, bytes: session.weights().leak_as(definition, weight, format)? })
    }

    /// What a build would make of an entry without gears, if it had these weights. It is never freed.
    pub fn apply(all: &[Self], definition: &'static Definition) -> &'static Definition {
        let mut weights = definition.weights.to_vec();
        for &Self { weight, format, bytes } in all {
            weights[weight] = Weight { format: Some(format), supply: Supply::Code(bytes), ..weights[weight] };
        }
        let (changed, mut nodes) = (Definition { weights: weights.leak(), ..*definition }, definition.nodes.to_vec());
        let bits = Vec::from_iter(nodes.iter().map(|node| changed.format(node, Contraction::PACKED).map(|it| it.bits)));
        for (node, bits) in nodes.iter_mut().zip(&bits) {
            if let ShapeRule::Contraction(Contraction::Convolution(convolution)) = &mut node.shapes {
                convolution.direct |= bits.is_some();
            }
        }
        let step = |(&step, bits): (&Step, &Option<Bits>)| match (step, bits) {
            (Step::Contract(&runner, _, maps), Some(bits)) => {
                let kernels = match bits {
                    Bits::Four => &runners::INT4_KERNELS,
                    Bits::Eight => &runners::INT8_KERNELS,
                    Bits::Sixteen => &runners::INT16_KERNELS,
                    Bits::ThirtyTwo => unreachable!("only a build makes a weight sparse"),
                };
                Step::Contract(Box::leak(Box::new(Runner { integers: Some(kernels), ..runner })), None, maps)
            }
            _ => step,
        };
        let variant = |own: &Variant| Variant {
            key: own.key,
            steps: Vec::from_iter(own.steps.iter().zip(&bits).map(step)).leak(),
        };
        let variants = Vec::from_iter(definition.variants.iter().map(variant)).leak();
        Box::leak(Box::new(Definition { nodes: nodes.leak(), variants, ..changed }))
    }
}
