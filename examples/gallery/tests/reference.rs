//! What each kernel computes, in plain Rust and `f64`; checked on each instruction set that this CPU has.

use gallery::rows::*;
use gallery::{decoder, sampling};
use gearsmith::{Attribute, Entry, ErrorKind, Isa, Result, Session, Tensor, View};

/// Rows and their length: narrow, in registers, ragged, and long enough for tiles and threads.
const SHAPES: [[usize; 2]; 5] = [[37, 3], [5, 64], [300, 77], [2, 20_001], [1, 1]];

fn random(count: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.f32() * 6.0 - 3.0).collect()
}

fn wide(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    (values.len() as f64).recip() * values.sum::<f64>()
}

fn softmax(row: &[f64]) -> Vec<f64> {
    let total: f64 = row.iter().map(|x| x.exp()).sum();
    row.iter().map(|x| x.exp() / total).collect()
}

fn floats(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(match (tensor.as_slice::<i8>(), tensor.as_slice::<i64>()) {
        (Ok(bytes), _) => bytes.iter().map(|&byte| byte.into()).collect(),
        (_, Ok(integers)) => integers.iter().map(|&integer| integer as f64).collect(),
        _ => wide(tensor.as_slice()?),
    })
}

/// Each output may be off by 2e-5 of its greatest value.
fn check<const N: usize>(
    entry: &'static Entry,
    inputs: [View<'_>; N],
    attributes: &[Attribute],
    expected: &[Vec<f64>],
) -> Result<()> {
    for &isa in Isa::ALL {
        let session = Session::builder().max_isa(isa).threads(2).build()?;
        let outputs = entry.plan(&session, &inputs.map(|view| Some(view.spec())), attributes)?.call(inputs)?;
        assert_eq!(outputs.len(), expected.len());
        for (output, expected) in outputs.iter().zip(expected) {
            let (got, bound) = (floats(output)?, 2e-5 * expected.iter().fold(1e-2, |most: f64, it| most.max(it.abs())));
            assert_eq!(got.len(), expected.len());
            for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
                assert!(
                    (got - expected).abs() <= bound,
                    "{isa:?}, {:?} at {at}: {got}, not {expected}",
                    output.shape()
                );
            }
        }
    }
    Ok(())
}

#[test]
fn rope_turns_each_pair_in_both_layouts() -> Result<()> {
    for [tokens, half] in SHAPES {
        let (x, angles) = (random(4 * tokens * half, 1), random(tokens * half, 2));
        let (sin, cos): (Vec<f32>, Vec<f32>) = angles.iter().map(|angle| angle.sin_cos()).unzip();
        for (entry, [step, apart]) in [(&rope::ENTRY, [1, half]), (&rope_interleaved::ENTRY, [2, 1])] {
            let mut y = wide(&x);
            for (row, angles) in y.chunks_mut(2 * half).zip(wide(&angles).chunks(half).cycle()) {
                for (pair, angle) in angles.iter().enumerate() {
                    let (a, b) = (row[pair * step], row[pair * step + apart]);
                    let (length, turned) = (a.hypot(b), b.atan2(a) + angle);
                    (row[pair * step], row[pair * step + apart]) = (length * turned.cos(), length * turned.sin());
                }
            }
            let tables = [View::new(&cos, [tokens, half])?, View::new(&sin, [tokens, half])?];
            check(entry, [View::new(&x, [2, tokens, 2 * half])?, tables[0], tables[1]], &[], &[y])?;
        }
    }
    Ok(())
}

#[test]
fn cross_entropy_and_its_gradient_skip_negative_labels() -> Result<()> {
    for [rows, classes] in SHAPES {
        let (logits, upstream) = (random(rows * classes, 1), random(rows, 2));
        let labels =
            Vec::from_iter((0..rows).map(|row| if row % 4 == 3 { -100 } else { (classes - 1 - row % classes) as i64 }));
        let (mut losses, mut gradient) = (Vec::new(), Vec::new());
        for ((row, &label), &upstream) in wide(&logits).chunks(classes).zip(&labels).zip(&upstream) {
            let (odds, weight) = (softmax(row), if label < 0 { 0.0 } else { f64::from(upstream) });
            losses.push(odds.get(label as usize).map_or(0.0, |own| -own.ln()));
            gradient.extend(odds.iter().zip(0..).map(|(own, class)| (own - f64::from(class == label)) * weight));
        }
        let (logits, labels) = (View::new(&logits, [rows, classes])?, View::new(&labels, [rows, 1])?);
        check(&cross_entropy::ENTRY, [logits, labels], &[], &[losses])?;
        check(&cross_entropy_gradient::ENTRY, [logits, labels, View::new(&upstream, [rows, 1])?], &[], &[gradient])?;
    }
    Ok(())
}

#[test]
fn a_label_past_the_row_is_an_error() -> Result<()> {
    let error = cross_entropy(View::new(&[0.0f32; 6], [2, 3])?, View::new(&[2i64, 3], [2, 1])?).unwrap_err();
    assert_eq!(
        (error.kind(), &*error.to_string()),
        (ErrorKind::Index, "cross_entropy: `gather` got index 3, but the row has 3 elements")
    );
    Ok(())
}

#[test]
fn masked_softmax_gives_hidden_elements_nothing() -> Result<()> {
    for [rows, width] in SHAPES {
        let (x, mask) = (random(rows * width, 1), Vec::from_iter((0..width).map(|at| at % 3 != 1)));
        let score = |(x, &is_seen): (&f64, &bool)| if is_seen { x / 0.75 } else { f64::NEG_INFINITY };
        let y =
            wide(&x).chunks(width).flat_map(|row| softmax(&Vec::from_iter(row.iter().zip(&mask).map(score)))).collect();
        check(
            &masked_softmax::ENTRY,
            [View::new(&x, [rows, width])?, View::new(&mask, [width])?],
            &[0.75.into()],
            &[y],
        )?;
    }
    Ok(())
}

#[test]
fn rows_go_to_bytes_and_back() -> Result<()> {
    for [rows, width] in SHAPES {
        let mut x = random(rows * width, 1);
        x[..width].fill(0.0);
        let scales =
            Vec::from_iter(x.chunks(width).map(|row| row.iter().fold(0.0, |most: f32, x| most.max(x.abs())) / 127.0));
        let q = Vec::from_iter(x.iter().enumerate().map(|(at, x)| (x / scales[at / width]).round_ties_even() as i8));
        let steps = Vec::from_iter(q.iter().map(|&q| f64::from(q)));
        let back = steps.iter().enumerate().map(|(at, steps)| steps * f64::from(scales[at / width])).collect();
        check(&quantize_rows::ENTRY, [View::new(&x, [rows, width])?], &[], &[steps, wide(&scales)])?;
        check(&dequantize_rows::ENTRY, [View::new(&q, [rows, width])?, View::new(&scales, [rows, 1])?], &[], &[back])?;
    }
    Ok(())
}

/// The mean of a row, and the reciprocal of its deviation.
fn moments(row: &[f64], epsilon: f64) -> (f64, f64) {
    let centre = mean(row.iter().copied());
    (centre, (mean(row.iter().map(|x| (x - centre).powi(2))) + epsilon).powf(-0.5))
}

#[test]
fn layer_norm_backward_sums_the_gradients_of_its_weights_over_the_rows() -> Result<()> {
    for [rows, width] in SHAPES {
        let (dy, x, gamma) = (random(rows * width, 1), random(rows * width, 2), random(width, 3));
        let (mut dx, mut dgamma, mut dbeta, mut saved) =
            (Vec::new(), vec![0.0; width], vec![0.0; width], (vec![], vec![]));
        for (dy, x) in wide(&dy).chunks(width).zip(wide(&x).chunks(width)) {
            let (centre, rstd) = moments(x, 0.1);
            let (standard, scaled) = (|at: usize| (x[at] - centre) * rstd, |at: usize| dy[at] * f64::from(gamma[at]));
            let (shift, slope) = (mean((0..width).map(scaled)), mean((0..width).map(|at| scaled(at) * standard(at))));
            for at in 0..width {
                dx.push((scaled(at) - shift - standard(at) * slope) * rstd);
                (dgamma[at], dbeta[at]) = (dgamma[at] + dy[at] * standard(at), dbeta[at] + dy[at]);
            }
            saved.extend([(centre as f32, rstd as f32)]);
        }
        let (dy, x, gamma) =
            (View::new(&dy, [rows, width])?, View::new(&x, [rows, width])?, View::new(&gamma, [width])?);
        let inputs = [dy, x, gamma, View::new(&saved.0, [rows, 1])?, View::new(&saved.1, [rows, 1])?];
        check(&layer_norm_backward::ENTRY, inputs, &[], &[dx, dgamma, dbeta])?;
    }
    Ok(())
}

#[test]
fn adaln_takes_three_of_six_parts() -> Result<()> {
    for [tokens, width] in SHAPES {
        let (x, attended, modulation) =
            (random(2 * tokens * width, 1), random(2 * tokens * width, 2), random(12 * width, 3));
        let part =
            |part: usize, at: usize| f64::from(modulation[(at / (tokens * width) * 6 + part) * width + at % width]);
        let residual = Vec::from_iter((0..x.len()).map(|at| f64::from(x[at]) + part(2, at) * f64::from(attended[at])));
        let all = Vec::from_iter(residual.chunks(width).map(|row| moments(row, 1e-6)));
        let standard = |at: usize| (residual[at] - all[at / width].0) * all[at / width].1;
        let modulated = (0..x.len()).map(|at| standard(at) * (1.0 + part(4, at)) + part(3, at)).collect();
        let shape = [2, tokens, width];
        let inputs = [View::new(&x, shape)?, View::new(&attended, shape)?, View::new(&modulation, [2, 1, 6 * width])?];
        check(&adaln::ENTRY, inputs, &[], &[residual.clone(), modulated])?;
    }
    Ok(())
}

#[test]
fn an_image_is_normalised_by_channel() -> Result<()> {
    let (mean, deviation) = ([0.485f32, 0.456, 0.406], [0.229f32, 0.224, 0.225]);
    for [height, width] in SHAPES {
        let pixels = Vec::from_iter((0..6 * height * width).map(|at| (at * 37) as u8));
        let of = |values: [f32; 3], at: usize| f64::from(values[at / (height * width) % 3]);
        let y =
            (0..pixels.len()).map(|at| (f64::from(pixels[at]) / 255.0 - of(mean, at)) / of(deviation, at)).collect();
        let inputs = [View::new(&pixels, [2, 3, height, width])?, View::new(&mean, [3])?, View::new(&deviation, [3])?];
        check(&normalize_image::ENTRY, inputs, &[], &[y])?;
    }
    Ok(())
}

#[test]
fn attention_caps_its_scores_and_adds_alibi_within_a_window() -> Result<()> {
    for (queries, keys) in [(1, 700), (70, 70), (300, 333)] {
        let (q, k, v) = (random(4 * queries * 32, 1), random(2 * keys * 32, 2), random(2 * keys * 32, 3));
        let mut y = Vec::new();
        for (row, q) in wide(&q).chunks(32).enumerate() {
            let (head, place) = (row / queries, row % queries + keys - queries);
            let (seen, at) = ((place + 1).saturating_sub(48)..=place, |key: usize| (head / 2 * keys + key) * 32);
            let score = |key: usize| {
                let product: f64 = q.iter().zip(&k[at(key)..]).map(|(q, &k)| q * f64::from(k)).sum();
                5.0 * (product / 32f64.sqrt() / 5.0).tanh() - 0.25f64.powi(head as i32 + 1) * (place - key) as f64
            };
            let weights = softmax(&Vec::from_iter(seen.clone().map(score)));
            y.extend((0..32).map(|column| {
                seen.clone().zip(&weights).map(|(key, own)| own * f64::from(v[at(key) + column])).sum::<f64>()
            }));
        }
        let inputs =
            [View::new(&q, [1, 4, queries, 32])?, View::new(&k, [1, 2, keys, 32])?, View::new(&v, [1, 2, keys, 32])?];
        check(&decoder::attention::ENTRY, inputs, &[], &[y])?;
    }
    Ok(())
}

#[test]
fn top_p_draws_from_the_likeliest_tokens() -> Result<()> {
    let (logits, uniform) =
        (Vec::from_iter(random(8000, 1).iter().map(|x| x.powi(3))), [0.0f32, 0.1, 0.3, 0.45, 0.5, 0.7, 0.9, 0.999]);
    for p in [0.05, 0.9] {
        let mut tokens = Vec::new();
        for (odds, &uniform) in wide(&logits).chunks(1000).map(softmax).zip(&uniform) {
            let (mut kept, mut mass) = (Vec::from_iter(0..1000), 0.0);
            kept.sort_by(|&a, &b| odds[b].total_cmp(&odds[a]));
            kept.retain(|&token| (mass < p).then(|| mass += odds[token]).is_some());
            kept.sort();
            let mut running = kept.iter().scan(0.0, |total, &token| Some((*total += odds[token], *total, token)));
            tokens.extend(
                running.find(|&(_, total, _)| total > f64::from(uniform) * mass).map(|(.., token)| token as f64),
            );
        }
        check(
            &decoder::sample::ENTRY,
            [View::new(&logits, [8, 1000])?, View::new(&uniform, [8])?],
            &[(p as f32).into()],
            &[tokens],
        )?;
    }
    let token = sampling::top_p(View::new(&[0.25f32, 0.75, 0.0], [3])?, View::new(&[1.0f32], [0; 0])?, 1.0)?;
    assert_eq!(token.as_slice::<i64>()?, [1]);
    Ok(())
}
