//! Which weights are stored as integers, and in which format.

use gearsmith_core::contraction::{Bits, PANEL, WeightFormat};
use gearsmith_core::{Contraction, Dim, contiguous_strides};

use crate::source::TensorData;

impl TensorData {
    /// Whether it may be rounded to integers: it has none yet, is finite, and is not all whole numbers.
    pub(crate) fn can_be_rounded(&self) -> bool {
        self.grid.is_none() && (0..self.count()).all(|index| self.float(index).is_finite()) && !self.is_whole()
    }

    /// A product with whole numbers may be exact in floats, which rounding either factor would spoil.
    pub(crate) fn is_whole(&self) -> bool {
        (0..self.count()).map(|index| self.float(index)).all(|weight| weight == weight as i32 as f32)
    }

    /// The format that keeps the integers which it had in its model, as a weight of this contraction.
    pub(crate) fn format_as_published(&self, reader: &Contraction, meets_bytes: bool) -> Option<WeightFormat> {
        let (grid, shape) = (self.grid.as_ref()?, &self.shape);
        let blocks = grid.blocks(shape);
        let (depth, group) = match reader {
            Contraction::Product(product) => (*product.right(shape)?.2, *product.right(&blocks)?.2),
            Contraction::Convolution(own) if meets_bytes && !own.is_depthwise(shape) && blocks[1..] == shape[1..] => {
                (Dim::product(&shape[1..]), Dim::product(&shape[1..]))
            }
            _ => return None,
        };
        let has_zeros = grid.spacings.iter().any(|spacing| spacing.zero != 0);
        let (bits, rounds) = if meets_bytes { (Bits::Eight, true) } else { (grid.bits, grid.rounds) };
        let fits = (1..=WeightFormat::MOST_TERMS).contains(&group) && (group == depth || group % PANEL == 0);
        let group = if group == depth { 0 } else { group };
        fits.then_some(WeightFormat { group, has_zeros, rounds, ..WeightFormat::plain(bits) })
    }

    /// The format without its zeros, if it has two in every four terms. `dense` is the one that it would have otherwise.
    pub(crate) fn sparse_format(&self, reader: &Contraction, dense: Option<WeightFormat>) -> Option<WeightFormat> {
        let dense = dense.unwrap_or(WeightFormat { rounds: false, ..WeightFormat::plain(Bits::ThirtyTwo) });
        let format = WeightFormat { is_sparse: true, ..dense };
        let packing = reader.packing(&self.shape, &contiguous_strides(&self.shape), Some(format))?;
        let is_depthwise = matches!(reader, Contraction::Convolution(own) if own.is_depthwise(&self.shape));
        let may = !is_depthwise && dense.bits != Bits::Four && !dense.has_zeros && packing.stripes()?.run >= 4;
        (may && packing.is_sparse(|at| self.float(at as usize))).then_some(format)
    }
}

/// The format for a weight of this shape that is to have so many bits, if it gains by any. `group` is the user's,
/// and `first_layer` says that they want a convolution of few channels rounded too.
pub(crate) fn format(
    reader: &Contraction,
    shape: &[usize],
    bits: Bits,
    group: Option<usize>,
    first_layer: bool,
) -> Option<WeightFormat> {
    let plain = WeightFormat::plain(bits);
    match (reader, bits) {
        _ if shape.contains(&0) => None,
        // Rounding a row costs as much as its products with some twenty columns gain.
        (Contraction::Product(product), Bits::Sixteen) => {
            let (_, columns, &depth) = product.right(shape)?;
            let group = depth.div_ceil(depth.div_ceil(384)).next_multiple_of(PANEL);
            (depth >= 32 && *columns? >= 48).then_some(WeightFormat { group, is_balanced: true, ..plain })
        }
        (Contraction::Product(product), _) => {
            // Groups of one length need no filling, which one row would spend its time reading.
            let (.., &depth) = product.right(shape)?;
            let even = depth.div_ceil((depth + 48).max(128) / 128).next_multiple_of(PANEL);
            let group = group.unwrap_or(if bits == Bits::Four { 32 } else { even });
            Some(WeightFormat { group, is_balanced: true, ..plain })
        }
        // With 16 bits it would lose Winograd's path, and with few channels it has little but the image's own digits.
        (Contraction::Convolution(own), Bits::Four | Bits::Eight) => {
            let is_first = first_layer && own.groups == 1 && !own.is_depthwise(shape);
            let fits = (shape[1] >= 8 || is_first) && Dim::product(&shape[1..]) <= WeightFormat::MOST_TERMS;
            fits.then_some(WeightFormat { bits: Bits::Eight, ..plain })
        }
        _ => None,
    }
}
