//! Runs a feed-forward layer over 1, 2 or 4 ranks, checks it against one rank, and times both.
//!
//! `cargo build --release && mpirun -n 2 target/release/tensor-parallel [ROUNDS]`. Times are medians of 9 rounds, or
//! of as many as you name.

use std::error::Error;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use gearsmith::mpi::traits::{Communicator, CommunicatorCollectives};
use gearsmith::{Binding, Session, Tensor, View, Weights, mpi};

gearsmith::include_spec!("ffn.toml");

const WIDTH: usize = 1024;
const HIDDEN: usize = 4096;

/// Stands for a checkpoint or an input: the same on every rank.
fn numbers(count: usize, seed: usize) -> Vec<f32> {
    let hash = |index: usize| (index as u64 + seed as u64).wrapping_pow(3).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40;
    (0..count).map(|index| (hash(index) as f32 / (1 << 23) as f32 - 1.0) / 16.0).collect()
}

/// The layer, with the share of one rank of so many.
fn layer(session: &Session, rank: usize, ranks: usize, tokens: usize) -> Result<Binding, Box<dyn Error>> {
    let entry = match ranks {
        1 => &ffn::whole::ENTRY,
        2 => &ffn::half::ENTRY,
        4 => &ffn::quarter::ENTRY,
        _ => return Err(format!("ffn.toml has entries for 1, 2 and 4 ranks, not for {ranks}").into()),
    };
    let (up, down, share) = (numbers(WIDTH * HIDDEN, 3), numbers(HIDDEN * WIDTH, 5), HIDDEN / ranks);
    let up = View::strided(&up[rank * share..], [WIDTH, share], [HIDDEN as isize, 1])?;
    let down = View::new(&down[rank * share * WIDTH..][..share * WIDTH], [share, WIDTH])?;
    let session = session.with_weights(&Weights::pack(entry, &[("up", up), ("down", down)])?);

    let x = Tensor::from_slice(&numbers(tokens * WIDTH, 7), [tokens, WIDTH])?;
    Ok(entry.plan(&session, &[Some(x.spec())], &[])?.bind([x])?)
}

fn milliseconds(binding: &mut Binding) -> gearsmith::Result<f64> {
    const CALLS: u32 = 4;
    binding.replay()?;
    let start = Instant::now();
    (0..CALLS).try_for_each(|_| binding.replay().map(drop))?;
    Ok((start.elapsed() / CALLS).as_secs_f64() * 1e3)
}

fn distance(ours: &[f32], reference: &[f32]) -> f32 {
    let squares: f32 = ours.iter().zip(reference).map(|(a, b)| (a - b).powi(2)).sum();
    (squares / reference.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

fn main() -> Result<(), Box<dyn Error>> {
    let rounds = std::env::args().nth(1).map_or(Ok(9), |text| text.parse::<NonZeroUsize>().map(usize::from))?;
    let universe = mpi::initialize().ok_or("MPI is already initialised")?;
    let world = universe.world();
    let (rank, ranks) = (world.rank() as usize, world.size() as usize);
    let together = Session::builder().threads(1).mpi(&world, Duration::from_secs(60)).build()?;
    let alone = Session::builder().threads(1).build()?;

    let mut table = format!("| Tokens | 1 rank, ms | {ranks} ranks, ms | Speed-up | Error |\n|--:|--:|--:|--:|--:|\n");
    for tokens in [1, 16, 128, 512] {
        let (mut shared, mut whole) = (layer(&together, rank, ranks, tokens)?, layer(&alone, 0, 1, tokens)?);
        let (mut of_one, mut of_all) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            of_one.push(if rank == 0 { milliseconds(&mut whole)? } else { 0.0 });
            world.barrier();
            of_all.push(milliseconds(&mut shared)?);
        }
        let [one, all] = [of_one, of_all].map(|mut times| *times.select_nth_unstable_by(rounds / 2, f64::total_cmp).1);

        whole.replay()?;
        let error = distance(shared.outputs()[0].as_slice()?, whole.outputs()[0].as_slice()?);
        assert!(error <= 1e-5, "rank {rank} is off by {error:e}");
        table += &format!("| {tokens} | {one:.2} | {all:.2} | {:.2}× | {error:.0e} |\n", one / all);
    }
    if rank == 0 {
        print!("{table}");
    }
    Ok(())
}
