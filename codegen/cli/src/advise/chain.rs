//! The best gears for shapes that each fit into the next, as those of one dim do.
//!
//! A gear serves a run of neighbours at the size of the last. The least work is convex in the number of runs, so a price
//! for each gear can stand in for their number, and the best runs at one price take one pass.

use std::collections::VecDeque;

/// The runs that are best at one price, as where each ends.
struct Runs {
    price: i128,
    ends: Vec<usize>,
    work: i128,
}

/// The positions of at most `most` gears, given each shape's work and calls, in rising order of work.
pub fn best(shapes: &[(u64, u64)], most: usize) -> Vec<usize> {
    let before: Vec<i128> = [0]
        .into_iter()
        .chain(shapes.iter().scan(0, |sum, shape| {
            *sum += i128::from(shape.1);
            Some(*sum)
        }))
        .collect();
    let runs = |price, ends: Vec<usize>| {
        let work = [0]
            .iter()
            .chain(&ends)
            .zip(&ends)
            .map(|(&start, &end)| (before[end] - before[start]) * i128::from(shapes[end - 1].0))
            .sum();
        Runs { price, ends, work }
    };
    let (mut many, mut few) = (runs(-1, (1..=shapes.len()).collect()), runs(0, vec![shapes.len()]));
    few.price = few.work;
    while many.ends.len() > most && few.ends.len() < most && few.price - many.price > 1 {
        let slope = (few.work - many.work) / (many.ends.len() - few.ends.len()) as i128;
        let price = slope.clamp(many.price + 1, few.price - 1);
        let found = runs(price, at_price(shapes, &before, price));
        (many, few) = if found.ends.len() > most { (found, few) } else { (many, found) };
    }
    let ends = if many.ends.len() <= most { many.ends } else { spliced(&many.ends, few.ends, most) };
    ends.into_iter().map(|end| end - 1).collect()
}

/// The best ends if a gear costs `price` and a half. With the half, no two numbers of gears tie.
fn at_price(shapes: &[(u64, u64)], before: &[i128], price: i128) -> Vec<usize> {
    // Each start is a line over the work of a run's last shape, and these are the lines that are lowest somewhere.
    let (mut costs, mut starts, mut lowest) = (vec![0], vec![0], VecDeque::from([0]));
    for (end, shape) in (1..).zip(shapes) {
        let cost = |start: usize| costs[start] + 2 * i128::from(shape.0) * (before[end] - before[start]);
        while lowest.len() > 1 && cost(lowest[1]) <= cost(lowest[0]) {
            lowest.pop_front();
        }
        costs.push(cost(lowest[0]) + 2 * price + 1);
        starts.push(lowest[0]);
        while let Some((&a, &b)) = lowest.len().checked_sub(2).map(|first| (&lowest[first], &lowest[first + 1]))
            && (costs[end] - costs[b]) * (before[b] - before[a]) <= (costs[b] - costs[a]) * (before[end] - before[b])
        {
            lowest.pop_back();
        }
        lowest.push_back(end);
    }
    let mut ends: Vec<usize> =
        std::iter::successors(Some(shapes.len()), |&end| Some(starts[end]).filter(|&start| start > 0)).collect();
    ends.reverse();
    ends
}

/// Two sets of runs that are best at one price can be joined where a run of one lies within a run of the other, and
/// what comes of it is best too.
fn spliced(many: &[usize], few: Vec<usize>, count: usize) -> Vec<usize> {
    let more = count - few.len();
    match (0..few.len()).find(|&run| many[run + more] <= few[run]).filter(|_| more > 0) {
        Some(run) => [&many[..run + more], &few[run..]].concat(),
        None => few,
    }
}
