//! Rounds weights to a [`WeightFormat`].

use super::PANEL;
use super::format::{Bits, OCTET, Risk, Stripes, WeightFormat};

/// The step between the integers of some weights, and the integer that stands for 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spacing {
    pub scale: f32,
    pub zero: i32,
}

/// The most that the weights of one sign may add up to, if their products with bytes are to fit 16 bits.
const SAFE_SUM: i32 = i16::MAX as i32 / 255;

impl Stripes {
    /// Writes a panel from its weights, which have a row for each term and zeros for filling. `known` gives the step of
    /// a column in a group, if the weights were integers before.
    pub(super) fn write_panel(
        &self,
        weights: &[[f32; PANEL]],
        known: impl Fn(usize, usize) -> Option<Spacing>,
        to: &mut [u8],
    ) {
        let (bits, mut column, mut integers) = (self.format.bits, Vec::new(), Vec::new());
        let (least, most) = match bits {
            Bits::Four => (0, 15),
            Bits::Eight => (-128, 127),
            Bits::Sixteen => (-32767, 32767),
            Bits::ThirtyTwo => (i32::MIN, i32::MAX),
        };
        let store = |add: &mut dyn FnMut(usize, i32), term: usize, integer: i32| {
            let (line, bit) = self.place(term);
            add(self.header() + line, (integer & (u32::MAX >> (32 - bits.count())).cast_signed()) << bit);
        };
        to.fill(0);
        for (group, lane) in (0..self.groups).flat_map(|group| (0..PANEL).map(move |lane| (group, lane))) {
            let first = group * self.group;
            column.clear();
            column.extend(weights[first..][..self.group].iter().map(|row| row[lane]));
            let Spacing { scale, zero } = known(lane, group).unwrap_or_else(|| choose(self.format, &column));
            let dither = if bits == Bits::Sixteen { WeightFormat::DITHER } else { [0.0; 16] };
            let integer = |(term, &weight): (usize, &f32)| match bits {
                Bits::ThirtyTwo if weight != 0.0 => weight.to_bits().cast_signed(),
                _ => nearest(weight / scale + dither[(term + term / 16) % 16]) + zero,
            };
            integers.clear();
            integers.extend(column.iter().enumerate().map(integer).map(|integer| integer.clamp(least, most)));
            // Filling meets whatever follows a run, so it has to be 0 and not the zero point.
            if self.padded > self.run {
                let is_filling = |term: usize| (first + term) % self.padded >= self.run;
                (0..self.group).filter(|&term| is_filling(term)).for_each(|term| integers[term] = 0);
            }

            let words = to[self.group_start(group)..].as_chunks_mut::<4>().0;
            let mut add = |line: usize, value: i32| {
                let word = &mut words[line * PANEL + lane];
                *word = (i32::from_le_bytes(*word) | value).to_le_bytes();
            };
            add(0, scale.to_bits().cast_signed());
            if bits == Bits::Eight {
                add(1, integers.iter().fold(0, |sum, &integer| sum.wrapping_add(integer)));
            }
            if self.format.has_zeros {
                add(self.header() - 1, zero);
            }
            if self.format.is_sparse {
                for kept in 0..self.group / 2 {
                    let four: [i32; 4] = std::array::from_fn(|index| integers[kept / 2 * 4 + index]);
                    let mut indexes = [0, 1, 2, 3];
                    indexes.sort_by_key(|&index| four[index] == 0);
                    let ((line, bit), index) = (self.index_place(kept), indexes[kept % 2]);
                    add(line, (index as i32) << bit);
                    store(&mut add, kept, four[index]);
                }
            } else {
                integers.iter().enumerate().for_each(|(term, &integer)| store(&mut add, term, integer));
            }
            if self.has_risks() {
                for (index, octet) in (first / OCTET..).zip(integers.as_chunks().0) {
                    for risk in [Risk::Quartets, Risk::SmallQuartets, Risk::Pairs] {
                        to[risk as usize * self.risk_bytes() + index / 8] |= u8::from(runs(risk, octet)) << (index % 8);
                    }
                }
            }
        }
    }
}

/// Rounds to nearest, ties to even, without the call that a CPU of any age would need. NaN gives 0.
fn nearest(value: f32) -> i32 {
    const WHOLE: f32 = 12_582_912.0;
    (value.clamp(-65536.0, 65536.0) + WHOLE - WHOLE) as i32
}

/// The greater of what the positive values add up to, and the negative.
fn one_sided(values: impl IntoIterator<Item = f32>) -> f32 {
    let (up, down) = values.into_iter().fold((0.0, 0.0), |(up, down), it: f32| (up + it.max(0.0), down - it.min(0.0)));
    f32::max(up, down)
}

/// The terms of an octet that plain AVX2 adds in 16 bits.
const QUARTETS: [[usize; 4]; 2] = [[0, 1, 4, 5], [2, 3, 6, 7]];

fn runs(risk: Risk, octet: &[i32; OCTET]) -> bool {
    let most = i32::from(i16::MAX) / if risk == Risk::SmallQuartets { 127 } else { 255 };
    let mut sums = QUARTETS.as_flattened().chunks(if risk == Risk::Pairs { 2 } else { 4 });
    sums.any(|terms| one_sided(terms.iter().map(|&term| octet[term] as f32)) > most as f32)
}

/// The step for a group of one column. Its scale is NaN if a weight is not finite.
fn choose(WeightFormat { bits, rounds, .. }: WeightFormat, weights: &[f32]) -> Spacing {
    let extreme = weights.iter().fold(0.0, |most: f32, &weight| if weight.abs() > most.abs() { weight } else { most });
    let scale = match bits {
        Bits::ThirtyTwo => 1.0,
        _ if !weights.iter().all(|weight| weight.is_finite()) => f32::NAN,
        // The largest weight takes the side that has 8 steps. Cutting it off would serve the others, but models rely on it.
        Bits::Four => {
            let error = |scale: f32| {
                let steps = weights.iter().map(|weight| weight / scale);
                steps.map(|steps| (steps - nearest(steps).clamp(-8, 7) as f32).powi(2)).sum::<f32>()
                    * (scale / extreme).powi(2)
            };
            let candidates = [8.0, 7.5, 7.0].map(|steps| extreme / -steps).map(|scale| (error(scale), scale));
            candidates.into_iter().reduce(|best, next| if next.0 < best.0 { next } else { best }).unwrap_or_default().1
        }
        Bits::Eight if !rounds => extreme.abs() / 127.0,
        // This costs most of a bit, and leaves no octet a risk. Four roundings add at most 2.
        Bits::Eight => {
            let quartets = |octet: &[f32; OCTET]| QUARTETS.map(|terms| one_sided(terms.map(|term| octet[term] / 4.0)));
            weights.as_chunks().0.iter().flat_map(quartets).fold(0.0, f32::max) / ((SAFE_SUM - 2) as f32 / 4.0)
        }
        Bits::Sixteen => {
            let length = weights.iter().map(|&weight| f64::from(weight).powi(2)).sum::<f64>().sqrt();
            ((length / f64::from(WeightFormat::LENGTH)) as f32).max(extreme.abs() / 32766.0)
        }
    };
    // A subnormal scale has too few digits to keep the integers within their bounds.
    Spacing { scale: if scale.is_subnormal() { f32::MIN_POSITIVE.copysign(scale) } else { scale }, zero: bits.zero() }
}

/// Adds the squares of a panel's weights to the sum of each term. A huge column counts as if it were a few times the
/// panel's usual length, or it would choose the factors for all.
pub(super) fn add_squares(weights: &[[f32; PANEL]], sums: &mut [f64]) {
    let square = |weight: f32| f64::from(weight).powi(2);
    let mut columns = [0.0; PANEL];
    weights.iter().for_each(|row| columns.iter_mut().zip(row).for_each(|(sum, &weight)| *sum += square(weight)));
    let most = 16.0 * median(&columns);
    let shares = columns.map(|column| if column.is_finite() && column > most { most / column } else { 1.0 });
    for (sum, row) in sums.iter_mut().zip(weights) {
        *sum += row.iter().zip(shares).map(|(&weight, share)| square(weight) * share).sum::<f64>();
    }
}

/// Of the squares that are finite and not 0.
fn median(squares: &[f64]) -> f64 {
    let mut sorted: Vec<u64> = squares.iter().filter(|square| square.is_normal()).map(|it| it.to_bits()).collect();
    sorted.sort_unstable();
    sorted.get(sorted.len() / 2).map_or(1.0, |&bits| f64::from_bits(bits))
}

/// The factor of each term, from the sum of the squares of its weights. That of a term without weights is 0.
///
/// Weights that are only a few times the usual tend to meet a large channel too. With few bits they keep their digits.
pub(super) fn factors(squares: &[f64], bits: Bits) -> impl Iterator<Item = f32> {
    let median = median(squares);
    squares.iter().map(move |&square| match square {
        0.0 => 0.0,
        _ if !square.is_finite() => 1.0,
        _ => {
            let exponent = (((square / median).to_bits() >> 52) as i32 - 1023 + 1) >> 1;
            let exponent = if bits < Bits::Sixteen && (1..=3).contains(&exponent) { 0 } else { exponent };
            f32::from_bits((exponent.clamp(-60, 60) + 127).cast_unsigned() << 23)
        }
    })
}
