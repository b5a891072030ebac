//! The operators that are not formulas: their shape rules, their blockings, and the layout of their weights.

mod attention;
mod blocking;
mod packing;
mod product;
mod window;

pub use attention::{Attention, Heads, Layout, Undefined};
pub use blocking::{Blocking, Path};
pub use packing::Packing;
pub use product::Product;
pub use window::{Convolution, Padding, Pooling, Statistic, Window};

use crate::{Dim, Dims, Hardware, Operand};

/// The columns of a panel, which are the lanes of a register.
pub const PANEL: usize = 16;

/// An operator whose loops are in the runtime, with its attributes. It has one output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contraction {
    /// Of `a`, `b` and maybe a bias.
    Product(Product),
    /// Of `x`, `w` and maybe a bias.
    Convolution(Convolution),
    /// Of `x`.
    Pooling(Pooling),
    /// Of `q`, `k`, `v`, maybe a mask, and after that maybe booleans: where they are false, the score is the mask alone.
    /// A mask of booleans serves as both.
    Attention(Attention),
}

impl Contraction {
    /// The position of the input that is packed if it is a weight.
    pub const PACKED: usize = 1;

    pub fn window(&self) -> Option<&Window> {
        match self {
            Self::Convolution(Convolution { window, .. }) | Self::Pooling(Pooling { window, .. }) => Some(window),
            Self::Product(_) | Self::Attention(_) => None,
        }
    }

    /// Checks the inputs that are present, and gives the shape of the output.
    pub fn infer<D: Dim>(&self, inputs: &[Operand<'_, D>]) -> Result<Dims<D>, String> {
        match self {
            Self::Product(product) => product.infer(inputs),
            Self::Convolution(convolution) => convolution.infer(inputs),
            Self::Pooling(pooling) => pooling.infer(&inputs[0]),
            Self::Attention(attention) => attention.infer(inputs),
        }
    }

    /// The blocking for shapes that [`Contraction::infer`] took and gave.
    pub fn blocking(&self, inputs: &[&[usize]], output: &[usize], hardware: &Hardware) -> Blocking {
        match self {
            Self::Product(product) => Blocking::product(product, inputs, output, hardware),
            Self::Convolution(convolution) => Blocking::convolution(convolution, inputs[1], output, hardware),
            Self::Pooling(pooling) => Blocking::pooling(pooling, output, hardware),
            Self::Attention(attention) => Blocking::attention(&attention.heads(inputs), hardware),
        }
    }

    /// The multiply-adds of the plain algorithm, for such shapes.
    pub fn multiplications(&self, inputs: &[&[usize]], output: &[usize]) -> usize {
        let each = match self {
            Self::Product(product) => product.left(inputs[0]).map_or(0, |(.., &depth)| depth),
            Self::Convolution(_) => Dim::product(&inputs[1][1..]),
            Self::Pooling(pooling) => Dim::product(&pooling.kernel),
            Self::Attention(attention) => {
                let Heads { batch, heads, queries, keys, key_size, value_size, .. } = attention.heads(inputs);
                let seen = if attention.causal { keys - queries.min(keys) / 2 } else { keys };
                return Dim::product(&[batch, heads, queries, seen, key_size + value_size]);
            }
        };
        Dim::product(output).saturating_mul(each)
    }

    /// How to pack input [`Contraction::PACKED`] from these strides. `None` if that input is no weight to this
    /// operator, or has a shape that it refuses.
    pub fn packing(&self, shape: &[usize], strides: &[isize]) -> Option<Packing> {
        match self {
            Self::Product(product) => product.packing(shape, strides),
            Self::Convolution(convolution) => convolution.packing(shape, strides),
            Self::Pooling(_) | Self::Attention(_) => None,
        }
    }
}
