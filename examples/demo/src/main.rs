//! Runs each gear of `specs/demo.toml`, and one shape that has none. Prints its key, its time and its error.

use std::process::ExitCode;
use std::time::Instant;

use demo::gearsmith::{DType, Entry, Result, Session, Tensor};

/// Computes the first output for one row, in `f64`.
type Reference = fn(&[f64]) -> Vec<f64>;

fn geglu(row: &[f64]) -> Vec<f64> {
    let (a, b) = row.split_at(row.len() / 2);
    let gelu = |x: f64| x / 2.0 * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    a.iter().zip(b).map(|(a, &b)| a * gelu(b)).collect()
}

fn softmax(row: &[f64]) -> Vec<f64> {
    let sum: f64 = row.iter().map(|x| x.exp()).sum();
    row.iter().map(|x| x.exp() / sum).collect()
}

fn main() -> Result<ExitCode> {
    let session = Session::new()?;
    println!("{} on {} threads, f32\n", session.isa(), session.threads());
    println!("{:<8} {:<18} {:>8} {:>6} {:>11}  error / bound", "entry", "shape", "gear", "key", "time");

    let mut correct = true;
    for tokens in [77, 1024, 4096, 100] {
        correct &= show(&session, &demo::ff_gate::ENTRY, &[2, tokens, 2560], geglu)?;
    }
    for (batch, seq) in [(1, 77), (1, 128), (8, 77), (8, 128), (2, 200)] {
        correct &= show(&session, &demo::scores::ENTRY, &[batch, 12, seq, seq], softmax)?;
    }

    println!();
    for entry in demo::ENTRIES {
        let stats = entry.stats();
        println!("{}: {} hits, {} miss", entry.name(), stats.hits, stats.misses);
    }
    println!("{}", if correct { "All results match the f64 reference." } else { "Some results are WRONG." });
    Ok(if correct { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints a line for one shape, and returns whether its result is within the bound.
fn show(session: &Session, entry: &'static Entry, shape: &[usize], reference: Reference) -> Result<bool> {
    let mut x = Tensor::zeros(DType::F32, shape)?;
    for (index, value) in x.as_mut_slice::<f32>()?.iter_mut().enumerate() {
        *value = (index * 7919 % 10007) as f32 / 1250.0 - 4.0;
    }
    let mut binding = entry.plan(session, &[Some(x.spec())], &[])?.bind([x])?;

    let mut times = [0.0; 21];
    for time in &mut times {
        let start = Instant::now();
        binding.replay()?;
        *time = start.elapsed().as_secs_f64() * 1e6;
    }
    times.sort_by(f64::total_cmp);
    let key = binding.replay()?;

    let widened = |row: &[f32]| row.iter().map(|&x| f64::from(x)).collect::<Vec<_>>();
    let rows = binding.input_mut::<f32>("x")?.chunks(shape[shape.len() - 1]);
    let expected: Vec<f64> = rows.flat_map(|row| reference(&widened(row))).collect();
    let error = |(&y, expected): (&f32, f64)| (f64::from(y) - expected).abs() / (1e-5 * expected.abs() + 1e-6);
    let worst = binding.outputs()[0].as_slice()?.iter().zip(expected).map(error).max_by(f64::total_cmp).unwrap_or(0.0);

    let gear = key.gear().map_or("fallback".into(), |gear| gear.to_string());
    println!("{:<8} {:<18} {gear:>8} {key:>6} {:>8.1} µs  {worst:.2}", entry.name(), format!("{shape:?}"), times[10]);
    Ok(worst <= 1.0)
}
