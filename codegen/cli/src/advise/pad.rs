//! The gears with the least padded work, where a call is padded up to the smallest gear that it fits into.
//!
//! With one dim that is solved exactly. With more it is NP-hard: small cases try every set of gears, and large ones
//! round their shapes up to a coarse grid, choose greedily, and exchange gears for as long as that helps.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::chain;

pub type Shape = smallvec::SmallVec<[u64; 2]>;

/// The most cells of the grid, and the most gears to choose among.
const CELLS: usize = 1500;

/// The most steps that a trial of every set may take.
const STEPS: f64 = 5e7;

/// The number of elements in a shape.
pub fn work(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |work, &size| work.saturating_mul(size))
}

fn fits(shape: &[u64], gear: &[u64]) -> bool {
    shape.iter().zip(gear).all(|(own, room)| own <= room)
}

/// The least shape that both fit into.
fn join(a: &[u64], b: &[u64]) -> Shape {
    a.iter().zip(b).map(|(a, b)| *a.max(b)).collect()
}

/// The calls that each gear serves, given the gears in rising order of work.
pub fn served(shapes: &[(Shape, u64)], gears: &[Shape]) -> Vec<u64> {
    let mut calls = vec![0; gears.len()];
    assigned(shapes, gears).for_each(|(gear, (_, count))| calls[gear] += count);
    calls
}

fn assigned<'a>(shapes: &'a [(Shape, u64)], gears: &'a [Shape]) -> impl Iterator<Item = (usize, &'a (Shape, u64))> {
    let works: Vec<u64> = gears.iter().map(|gear| work(gear)).collect();
    shapes.iter().filter_map(move |shape| {
        let own = work(&shape.0);
        Some((
            (works.partition_point(|&other| other < own)..gears.len()).find(|&gear| fits(&shape.0, &gears[gear]))?,
            shape,
        ))
    })
}

/// At most `most` gears that cover all shapes, in rising order of work. The shapes are distinct and in order.
pub fn best(shapes: &[(Shape, u64)], most: usize) -> Vec<Shape> {
    if shapes.len() <= most || shapes.is_sorted_by(|a, b| fits(&a.0, &b.0)) {
        let line: Vec<_> = shapes.iter().map(|(shape, count)| (work(shape), *count)).collect();
        let picked = if shapes.len() <= most { (0..shapes.len()).collect() } else { chain::best(&line, most) };
        return in_order(picked.into_iter().map(|index| shapes[index].0.clone()).collect());
    }
    let mut levels = (0..).map(|step| (256.0 * 0.8_f64.powi(step)).ceil() as usize);
    let sizes: Vec<Vec<(u64, u64)>> = (0..shapes[0].0.len()).map(|dim| sizes(shapes, dim)).collect();
    let grid = Grid::new(shapes, &[]).or_else(|| {
        levels.find_map(|levels| {
            let edges =
                |sizes: &Vec<(u64, u64)>| chain::best(sizes, levels).into_iter().map(|index| sizes[index].0).collect();
            Grid::new(shapes, &sizes.iter().map(edges).collect::<Vec<_>>())
        })
    });
    let gears = in_order(grid.map(|grid| grid.choose(most)).unwrap_or_default());

    // Each shrinks to what it serves.
    let mut tight = BTreeMap::<usize, Shape>::new();
    for (gear, (shape, _)) in assigned(shapes, &gears) {
        let own = tight.entry(gear).or_insert_with(|| shape.clone());
        own.iter_mut().zip(shape).for_each(|(own, &size)| *own = size.max(*own));
    }
    in_order(tight.into_values().collect())
}

fn in_order(mut gears: Vec<Shape>) -> Vec<Shape> {
    gears.sort_by_key(|gear| (work(gear), gear.clone()));
    gears.dedup();
    gears
}

/// The sizes of one dim with their calls, in order. Too many are rounded up to their leading bits.
fn sizes(shapes: &[(Shape, u64)], dim: usize) -> Vec<(u64, u64)> {
    let (mut calls, largest) =
        (HashMap::<u64, u64>::default(), shapes.iter().map(|shape| shape.0[dim]).max().unwrap_or(0));
    let rounded = |size: u64| size.next_multiple_of(1 << size.max(1).ilog2().saturating_sub(9)).min(largest);
    shapes.iter().for_each(|(shape, count)| *calls.entry(rounded(shape[dim])).or_default() += count);
    BTreeMap::from_iter(calls).into_iter().collect()
}

struct Grid {
    calls: Vec<f64>,
    /// Each shape that is the join of some cells, with its work and the cells that fit into it. The last has all.
    gears: Vec<(Shape, f64, Vec<usize>)>,
}

impl Grid {
    /// Rounds each dim up to its next edge, if it has edges. `None` if that leaves too many cells or gears.
    fn new(shapes: &[(Shape, u64)], edges: &[Vec<u64>]) -> Option<Self> {
        let (mut cells, mut cell) = (HashMap::<Shape, u64>::default(), Shape::new());
        // In a scattered order, too many cells show soon.
        for (shape, count) in (0..64).flat_map(|first| shapes.iter().skip(first).step_by(64)) {
            cell.clone_from(shape);
            cell.iter_mut()
                .zip(edges)
                .for_each(|(size, edges)| *size = edges[edges.partition_point(|edge| edge < size)]);
            match cells.get_mut(&cell) {
                Some(calls) => *calls += count,
                None => _ = cells.insert(cell.clone(), *count),
            }
            (cells.len() <= CELLS).then_some(())?;
        }
        let (cells, mut joins) = (BTreeMap::from_iter(cells), BTreeSet::<Shape>::new());
        for cell in cells.keys() {
            let new: Vec<Shape> = joins
                .iter()
                .filter(|other| !fits(cell, other) && !fits(other, cell))
                .map(|other| join(cell, other))
                .collect();
            joins.extend(new.into_iter().chain([cell.clone()]));
            (joins.len() <= CELLS).then_some(())?;
        }
        let gear = |gear: Shape| {
            let covered =
                cells.keys().enumerate().filter(|(_, cell)| fits(cell, &gear)).map(|(index, _)| index).collect();
            (gear.clone(), work(&gear) as f64, covered)
        };
        Some(Self {
            gears: joins.into_iter().map(gear).collect(),
            calls: cells.into_values().map(|calls| calls as f64).collect(),
        })
    }

    fn choose(&self, most: usize) -> Vec<Shape> {
        let sets = (0..most.min(self.gears.len())).map(|taken| (self.gears.len() - taken) as f64 / (taken + 1) as f64);
        let is_small = sets.scan(1.0, |sets, factor| Some(*sets * factor).inspect(|more| *sets = *more)).sum::<f64>()
            * self.calls.len() as f64
            <= STEPS;
        let chosen = if is_small { self.completed(&self.paid(&[]), 0, most).1 } else { self.exchanged(most) };
        chosen.into_iter().map(|gear| self.gears[gear].0.clone()).collect()
    }

    /// The work of each cell's calls under these gears. It is infinite where none covers it.
    fn paid(&self, gears: &[usize]) -> Vec<f64> {
        gears.iter().fold(vec![f64::INFINITY; self.calls.len()], |paid, &gear| self.with(paid, gear))
    }

    fn with(&self, mut paid: Vec<f64>, gear: usize) -> Vec<f64> {
        let (_, work, cells) = &self.gears[gear];
        cells.iter().for_each(|&cell| paid[cell] = paid[cell].min(work * self.calls[cell]));
        paid
    }

    /// The least work with at most `more` further gears, from number `first` on; and those gears.
    fn completed(&self, paid: &[f64], first: usize, more: usize) -> (f64, Vec<usize>) {
        let mut best = (paid.iter().sum(), Vec::new());
        for gear in (first..self.gears.len()).filter(|_| more > 0) {
            let (work, rest) = self.completed(&self.with(paid.to_vec(), gear), gear + 1, more - 1);
            if work < best.0 {
                best = (work, [rest, vec![gear]].concat());
            }
        }
        best
    }

    /// The work after the best further gear, and that gear.
    fn best_addition(&self, gears: &[usize]) -> (f64, usize) {
        let paid = self.paid(gears);
        let (total, bare) = (
            paid.iter().filter(|work| work.is_finite()).sum::<f64>(),
            paid.iter().filter(|work| work.is_infinite()).count(),
        );
        let after = |(gear, (_, work, cells)): (usize, &(Shape, f64, Vec<usize>))| {
            let (mut total, mut bare) = (total, bare);
            for &cell in cells {
                let own = work * self.calls[cell];
                (total, bare) = if paid[cell].is_finite() {
                    (total + (own - paid[cell]).min(0.0), bare)
                } else {
                    (total + own, bare - 1)
                };
            }
            (if bare == 0 { total } else { f64::INFINITY }, gear)
        };
        self.gears.iter().enumerate().map(after).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
    }

    fn exchanged(&self, most: usize) -> Vec<usize> {
        let (mut chosen, mut least, mut in_vain) = (Vec::new(), f64::INFINITY, 0);
        // Once there are enough, the oldest makes way for the best, which may be itself.
        for _ in 0..most + 300 {
            chosen.drain(..chosen.len() / most);
            let (work, gear) = self.best_addition(&chosen);
            chosen.push(gear);
            (in_vain, least) = (if work < least { 0 } else { in_vain + 1 }, work);
            if in_vain > most {
                break;
            }
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(shapes: &[(Shape, u64)], gears: &[&Shape]) -> Option<u64> {
        let padded = |shape: &Shape| {
            gears
                .iter()
                .filter(|gear| gear.iter().zip(shape).all(|(a, b)| a >= b))
                .map(|gear| gear.iter().product::<u64>())
                .min()
        };
        shapes.iter().map(|(shape, count)| Some(padded(shape)? * count)).sum()
    }

    /// Over every set of at most so many more of the points.
    fn brute_force<'a>(
        shapes: &[(Shape, u64)],
        points: &'a [Shape],
        taken: &mut Vec<&'a Shape>,
        more: usize,
    ) -> Option<u64> {
        let mut least = total(shapes, taken);
        for first in (0..points.len()).filter(|_| more > 0) {
            taken.push(&points[first]);
            least = least.into_iter().chain(brute_force(shapes, &points[first + 1..], taken, more - 1)).min();
            taken.pop();
        }
        least
    }

    fn drawn(random: &mut fastrand::Rng, sides: &[u64], count: usize, most_calls: u64) -> Vec<(Shape, u64)> {
        let shapes =
            (0..count).map(|_| (sides.iter().map(|&side| random.u64(0..side)).collect(), random.u64(1..=most_calls)));
        BTreeMap::from_iter(shapes).into_iter().collect()
    }

    #[test]
    fn small_cases_equal_brute_force() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..600 {
            // Equal counts on neighbouring sizes make ties.
            let (sides, most): (&[u64], _) =
                [(&[12][..], random.usize(1..9)), (&[4, 5], random.usize(1..4)), (&[3, 3, 3], random.usize(1..4))]
                    [round % 3];
            let shapes = drawn(&mut random, sides, 1 + round % 19, [1, 2, 1000][round / 3 % 3]);
            let extended = |points: Vec<Shape>, &side| {
                points.iter().flat_map(|point| (0..side).map(|size| [point, &[size][..]].concat().into())).collect()
            };
            let (points, gears) = (sides.iter().fold(vec![Shape::new()], extended), best(&shapes, most));
            assert!(gears.len() <= most);
            assert_eq!(
                total(&shapes, &Vec::from_iter(&gears)),
                brute_force(&shapes, &points, &mut Vec::new(), most),
                "{shapes:?} in {most}"
            );
        }
    }

    #[test]
    fn one_dim_equals_the_plain_recurrence() {
        let mut random = fastrand::Rng::with_seed(2);
        for (side, most_calls) in [(150, 1), (150, 3), (1 << 40, 1 << 12)] {
            let shapes = drawn(&mut random, &[side], 300, most_calls);
            let run = |start: usize, end: usize| {
                shapes[start..end].iter().map(|shape| shape.1).sum::<u64>() * shapes[end - 1].0[0]
            };
            let mut least: Vec<u64> = (0..=shapes.len()).map(|end| if end == 0 { 0 } else { run(0, end) }).collect();
            for most in 2..if side > 150 { 4 } else { 70 } {
                least = (0..least.len())
                    .map(|end| (0..end).map(|start| least[start] + run(start, end)).min().unwrap_or(0))
                    .collect();
                let gears = best(&shapes, most);
                assert_eq!((total(&shapes, &Vec::from_iter(&gears)), gears.len()), (least.last().copied(), most));
            }
        }
    }

    #[test]
    fn a_large_case_is_covered_and_beats_an_even_grid() {
        let shapes = drawn(&mut fastrand::Rng::with_seed(3), &[65, 513], 2500, 9);
        let even: Vec<Shape> = (1..=3).flat_map(|a| (1..=3).map(move |b| [22 * a - 2, 171 * b - 1].into())).collect();
        let gears = best(&shapes, 9);
        assert!(
            gears.len() == 9
                && total(&shapes, &Vec::from_iter(&gears)).unwrap() < total(&shapes, &Vec::from_iter(&even)).unwrap()
        );
    }
}
