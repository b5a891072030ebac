//! The operators by their definitions, in f64.

use gearsmith::Tensor;
use gearsmith_test_support::tensors;

#[derive(Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    pub data: Vec<f64>,
}

impl From<&Tensor> for Array {
    fn from(tensor: &Tensor) -> Self {
        Self { shape: tensor.shape().into(), data: tensors::values(tensor) }
    }
}

impl Array {
    pub fn from_fn(shape: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        let mut index = vec![0; shape.len()];
        let next = |_| {
            let element = value(&index);
            for (position, &size) in index.iter_mut().zip(shape).rev() {
                *position = (*position + 1) % size;
                if *position > 0 {
                    break;
                }
            }
            element
        };
        Self { shape: shape.into(), data: (0..shape.iter().product()).map(next).collect() }
    }

    /// Where an index into what it is broadcast to leads.
    fn offset(&self, index: &[usize]) -> usize {
        let own = &index[index.len() - self.shape.len()..];
        self.shape.iter().zip(own).fold(0, |offset, (&size, &at)| offset * size + if size == 1 { 0 } else { at })
    }

    pub fn at(&self, index: &[usize]) -> f64 {
        self.data[self.offset(index)]
    }

    pub fn reshaped(&self, shape: &[usize]) -> Self {
        Self { shape: shape.into(), data: self.data.clone() }
    }

    /// Dim `i` of the result is dim `order[i]` of this.
    pub fn permuted(&self, order: &[usize]) -> Self {
        let mut own = vec![0; order.len()];
        Self::from_fn(&order.iter().map(|&dim| self.shape[dim]).collect::<Vec<_>>(), |index| {
            order.iter().zip(index).for_each(|(&dim, &at)| own[dim] = at);
            self.at(&own)
        })
    }

    /// With its last two dims swapped.
    pub fn transposed(&self) -> Self {
        let mut order: Vec<usize> = (0..self.shape.len()).collect();
        order[self.shape.len().saturating_sub(2)..].reverse();
        self.permuted(&order)
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self { shape: self.shape.clone(), data: self.data.iter().map(|&value| function(value)).collect() }
    }

    pub fn zip(&self, other: &Self, function: impl Fn(f64, f64) -> f64) -> Self {
        Self::from_fn(&broadcast(&self.shape, &other.shape), |index| function(self.at(index), other.at(index)))
    }

    pub fn plus(&self, other: Option<&Self>) -> Self {
        other.map_or_else(|| self.clone(), |other| self.zip(other, |a, b| a + b))
    }

    /// `function(left, right)` of the halves of each row.
    pub fn gated(&self, function: impl Fn(f64, f64) -> f64) -> Self {
        let (mut shape, half) = (self.shape.clone(), self.shape[self.shape.len() - 1] / 2);
        shape[self.shape.len() - 1] = half;
        let row = |row: &[f64]| (0..half).map(|at| function(row[at], row[half + at])).collect::<Vec<_>>();
        Self { shape, data: self.data.chunks(2 * half).flat_map(row).collect() }
    }

    pub fn matmul(&self, other: &Self) -> Self {
        let a = if let [depth] = self.shape[..] { self.reshaped(&[1, depth]) } else { self.clone() };
        let b = if let [depth] = other.shape[..] { other.reshaped(&[1, depth]) } else { other.transposed() };
        let ([left @ .., rows, depth], [right @ .., columns, _]) = (&a.shape[..], &b.shape[..]) else { unreachable!() };
        let (batch, mut at) = (broadcast(left, right), Vec::new());
        let mut product = Self::from_fn(&[&batch[..], &[*rows, *columns]].concat(), |index| {
            let [row, column] = [(&a, 0), (&b, 1)].map(|(matrix, dim)| {
                at.clear();
                at.extend(index[..batch.len()].iter().chain([&index[batch.len() + dim], &0]));
                &matrix.data[matrix.offset(&at)..][..*depth]
            });
            row.iter().zip(column).map(|(a, b)| a * b).sum()
        });
        let kept = [(self, rows), (other, columns)].into_iter().filter(|it| it.0.shape.len() > 1).map(|it| *it.1);
        product.shape = batch.into_iter().chain(kept).collect();
        product
    }
}

fn broadcast(a: &[usize], b: &[usize]) -> Vec<usize> {
    let from_end = |shape: &[usize], dim: usize| shape.iter().rev().nth(dim).copied().unwrap_or(1);
    let dim = |dim| if from_end(a, dim) == 1 { from_end(b, dim) } else { from_end(a, dim) };
    (0..a.len().max(b.len())).rev().map(dim).collect()
}

pub fn relu(x: f64) -> f64 {
    if x < 0.0 { 0.0 } else { x }
}

pub fn silu(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

pub fn gelu(x: f64) -> f64 {
    x / 2.0 * (1.0 + libm::erf(x / 2f64.sqrt()))
}

pub fn gelu_tanh(x: f64) -> f64 {
    x / 2.0 * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

/// One axis of a sliding window.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pads: [usize; 2],
    pub ceil_mode: bool,
}

impl Slide {
    pub fn plain(taps: usize, stride: usize, pad: usize) -> [Self; 2] {
        [Self { taps, stride, dilation: 1, pads: [pad; 2], ceil_mode: false }; 2]
    }

    pub fn span(&self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    /// For each output, the pixel under each tap, which is outside `0..size` in the padding.
    fn windows(&self, size: usize) -> Vec<Vec<isize>> {
        let (padded, overhang) = (size + self.pads[0] + self.pads[1], if self.ceil_mode { self.stride - 1 } else { 0 });
        let fits = |start: &usize| {
            start + self.span() <= padded + overhang && (!self.ceil_mode || *start < size + self.pads[0])
        };
        let taps = |start: usize| {
            (0..self.taps).map(|tap| (start + tap * self.dilation) as isize - self.pads[0] as isize).collect()
        };
        (0..).step_by(self.stride).take_while(fits).map(taps).collect()
    }
}

/// Calls `output` with an NCHW index and its window's taps, each with its pixel's offset in a plane unless it is padding.
/// Taps beyond the padding are left out.
fn slide(x: &Array, channels: usize, axes: [Slide; 2], output: impl Fn(&[usize], &[Option<usize>]) -> f64) -> Array {
    let (size, mut taps) = ([x.shape[2], x.shape[3]], Vec::new());
    let [down, across] = [0, 1].map(|axis| axes[axis].windows(size[axis]));
    let within = |axis: usize| move |at: &&isize| **at < (size[axis] + axes[axis].pads[1]) as isize;
    let inside = |axis: usize, at: isize| usize::try_from(at).ok().filter(|&at| at < size[axis]);
    Array::from_fn(&[x.shape[0], channels, down.len(), across.len()], |index| {
        taps.clear();
        for &y in down[index[2]].iter().filter(within(0)) {
            taps.extend(
                across[index[3]].iter().filter(within(1)).map(|&x| Some(inside(0, y)? * size[1] + inside(1, x)?)),
            );
        }
        output(index, &taps)
    })
}

pub fn convolve(x: &Array, w: &Array, axes: [Slide; 2]) -> Array {
    let (filters, each, plane) = (w.shape[0], w.shape[1], x.shape[2] * x.shape[3]);
    slide(x, filters, axes, |index, taps| {
        let (first, mut sum) = (index[1] / (filters / (x.shape[1] / each)) * each, 0.0);
        for channel in 0..each {
            let pixels = &x.data[(index[0] * x.shape[1] + first + channel) * plane..];
            for (tap, weight) in taps.iter().zip(&w.data[(index[1] * each + channel) * taps.len()..]) {
                sum += tap.map_or(0.0, |pixel| pixels[pixel] * weight);
            }
        }
        sum
    })
}

/// `fold` gets the pixels of a window, and how many taps it has with those in the padding.
pub fn pool(x: &Array, axes: [Slide; 2], fold: impl Fn(&[f64], usize) -> f64) -> Array {
    slide(x, x.shape[1], axes, |index, taps| {
        let pixels = &x.data[x.offset(&[index[0], index[1], 0, 0])..];
        fold(&taps.iter().flatten().map(|&pixel| pixels[pixel]).collect::<Vec<_>>(), taps.len())
    })
}

pub fn greatest(values: &[f64]) -> f64 {
    values.iter().fold(f64::NEG_INFINITY, |top, &value| if value > top || value.is_nan() { value } else { top })
}

/// In the layout BNSD, with an additive mask.
pub fn attend([q, k, v]: [&Array; 3], mask: Option<&Array>, scale: f64, causal: bool) -> Array {
    let (group, queries, keys) = (q.shape[1] / k.shape[1], q.shape[2], k.shape[2]);
    let grouped = |x: &Array, size: usize| x.reshaped(&[x.shape[0], k.shape[1], size, x.shape[2], x.shape[3]]);
    let scores = grouped(q, group).matmul(&grouped(k, 1).transposed()).map(|score| score * scale);
    let mut weights = scores.reshaped(&[q.shape[0], q.shape[1], queries, keys]).plus(mask);
    for (index, row) in weights.data.chunks_mut(keys.max(1)).enumerate() {
        let seen = if causal { (index % queries + 1 + keys).saturating_sub(queries) } else { keys };
        row[seen..].fill(f64::NEG_INFINITY);
        let top = greatest(row);
        let total: f64 = row.iter().map(|score| (score - top).exp()).sum();
        row.iter_mut()
            .for_each(|score| *score = if top == f64::NEG_INFINITY { 0.0 } else { (*score - top).exp() / total });
    }
    grouped(&weights, group).matmul(&grouped(v, 1)).reshaped(&[q.shape[0], q.shape[1], queries, v.shape[3]])
}
