//! The operators that are not formulas: their shape rules, their blockings, and the layout of their weights.

mod attention;
mod blocking;
mod format;
mod packing;
mod product;
mod quantize;
mod window;

pub use attention::{Attention, Heads, Layout, Undefined};
pub use blocking::{Blocking, Path};
pub use format::{Bits, LINE, OCTET, Risk, Stripes, WeightFormat};
pub use packing::{Packing, Unfit};
pub use product::Product;
pub use quantize::Spacing;
pub use window::{Convolution, Padding, Pooling, Statistic, Window};

use crate::{Dim, Dims, Hardware, Operand};

/// The columns of a panel, which are the lanes of a register.
pub const PANEL: usize = 16;

/// An operator whose loops are in the runtime, with its attributes. It has one output.
///
/// The first input of all but attention may be `u8`. It then stands for `(x − zero) · scale`, and those two numbers
/// follow the other inputs, among which there is a bias. An output of `i32` has just the sums of the integers.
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

    /// A table that is stored as integers lies as this product would have it, so that an output head can share it.
    pub const OF_TABLE: Self = Self::Product(Product { transpose_a: false, transpose_b: true, gated: false });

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

    /// A format for input [`Contraction::PACKED`], if that is a weight of this shape to it.
    pub fn stripes(&self, shape: &[usize], format: WeightFormat) -> Option<Stripes> {
        match self {
            Self::Product(product) => product.right(shape).map(|(.., &depth)| Stripes::of_rows(format, depth)),
            Self::Convolution(convolution) => Some(convolution.stripes(shape, format)),
            Self::Pooling(_) | Self::Attention(_) => None,
        }
    }

    /// How to pack input [`Contraction::PACKED`] from these strides. `None` if that input is no weight to this
    /// operator, or has a shape that it refuses.
    pub fn packing(&self, shape: &[usize], strides: &[isize], format: Option<WeightFormat>) -> Option<Packing> {
        match self {
            Self::Product(product) => product.packing(shape, strides, format),
            Self::Convolution(convolution) => convolution.packing(shape, strides, format),
            Self::Pooling(_) | Self::Attention(_) => None,
        }
    }
}
