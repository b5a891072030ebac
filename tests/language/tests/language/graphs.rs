use gearsmith::{Attribute, DType, Entry, ErrorKind, InPlace, Result, Session, Tensor, View, ViewMut};
use gearsmith_language_tests::{everywhere, graphs, packaged};
use gearsmith_test_support::tensors;

/// The outputs on each instruction set, and on the GPU.
fn on_each<const N: usize>(
    entry: &'static Entry,
    inputs: [Option<View<'_>>; N],
    attributes: &[Attribute],
) -> Vec<Result<Vec<Tensor>>> {
    let call =
        |session: &Session| entry.plan(session, &inputs.map(|it| it.map(|it| it.spec())), attributes)?.call(inputs);
    everywhere().iter().map(call).collect()
}

fn steps(count: usize) -> Vec<f32> {
    (0..count).map(|at| (at * 7 % 11) as f32 - 5.0).collect()
}

#[test]
fn a_graph_takes_bytes_and_passes_attributes_to_its_nodes() -> Result<()> {
    let (pixels, gamma) =
        (Vec::from_iter((0..200).map(|at| (at * 37) as u8)), Vec::from_iter(steps(40).iter().map(|it| it * 20.0)));
    let inputs = [View::new(&pixels, [5, 40])?, View::new(&gamma, [40])?].map(Some);
    for outputs in on_each(&graphs::bytes::ENTRY, inputs, &[0.5.into(), 900.0.into()]) {
        for (q, pixels) in outputs?[0].as_slice::<i8>()?.chunks(40).zip(pixels.chunks(40)) {
            let rms = (pixels.iter().map(|&it| (0.5 * f64::from(it)).powi(2)).sum::<f64>() / 40.0 + 900.0).sqrt();
            let byte =
                |(&pixel, &gamma)| ((0.5 * f64::from(pixel) / rms * f64::from(gamma)).round_ties_even() - 3.0) as i8;
            assert_eq!(q, Vec::from_iter(pixels.iter().zip(&gamma).map(byte)));
        }
    }
    Ok(())
}

#[test]
fn an_epilogue_reads_booleans_and_writes_bytes() -> Result<()> {
    let (a, b, mask) = (steps(160), steps(264), Vec::from_iter((0..33).map(|at| at % 3 == 0)));
    let inputs = [View::new(&a, [20, 8])?, View::new(&b, [8, 33])?, View::new(&mask, [33])?].map(Some);
    for flip in [false, true] {
        let sum = |at: usize| (0..8).map(|term| a[at / 33 * 8 + term] * b[term * 33 + at % 33]).sum::<f32>();
        let expected = Vec::from_iter((0..660).map(|at| if mask[at % 33] != flip { (sum(at) + 1.0) as i8 } else { 1 }));
        for outputs in on_each(&graphs::epilogue::ENTRY, inputs, &[flip.into()]) {
            assert_eq!(outputs?[0].as_slice::<i8>()?, expected);
        }
    }
    Ok(())
}

#[test]
fn a_gather_reads_through_the_maps_before_it_and_refuses_a_bad_index() -> Result<()> {
    let (x, at) = (steps(300), [0i64, 49, 3, 17, 16, 1]);
    for outputs in on_each(&graphs::picked::ENTRY, [View::new(&x, [6, 50])?, View::new(&at, [6, 1])?].map(Some), &[]) {
        assert_eq!(
            outputs?[0].as_slice::<f32>()?,
            Vec::from_iter((0..6).map(|row| x[row * 50 + at[row] as usize].min(0.0)))
        );
    }
    for bad in [-1, 50, i64::MIN] {
        let at = [0, 0, 0, 0, 0, bad];
        for outcome in
            on_each(&graphs::picked::ENTRY, [View::new(&x, [6, 50])?, View::new(&at, [6, 1])?].map(Some), &[])
        {
            let error = outcome.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Index);
            assert!(
                error.to_string().ends_with(&format!("`gather` got index {bad}, but the row has 50 elements")),
                "{error}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_division_by_0_is_an_error_and_any_other_wraps() -> Result<()> {
    let a = View::new(&[7, -7, i32::MIN], [3])?;
    for outputs in on_each(&graphs::ratio::ENTRY, [a, View::new(&[2, 2, -1], [3])?].map(Some), &[]) {
        assert_eq!(outputs?[0].as_slice::<i32>()?, [3, -3, i32::MIN]);
    }
    for outcome in on_each(&graphs::ratio::ENTRY, [a, View::new(&[2, 2, 0], [3])?].map(Some), &[]) {
        assert_eq!(outcome.unwrap_err().to_string(), "ratio: an integer is divided by 0");
    }
    Ok(())
}

#[test]
fn a_map_fuses_into_a_kernel_with_parts() -> Result<()> {
    let (x, w) = (steps(300), steps(151).split_off(1));
    let expected = Vec::from_iter((0..300).map(|at| x[at / 50 * 50 + (at + 25) % 50] * -w[at / 50 * 25 + at % 25]));
    for outputs in on_each(&graphs::parts::ENTRY, [View::new(&x, [6, 50])?, View::new(&w, [6, 25])?].map(Some), &[]) {
        assert_eq!(outputs?[0].as_slice::<f32>()?, expected);
    }
    Ok(())
}

#[test]
fn moves_keep_integers_whole() -> Result<()> {
    for tokens in [1, 7] {
        let (ids, more) = (Vec::from_iter((0..12 * tokens as i32).map(|at| i32::MAX - at)), vec![-1; 2 * tokens]);
        let expected = Vec::from_iter(ids.chunks(6).flat_map(|row| [row[3], row[4], row[5], -1]));
        let inputs = [View::new(&ids, [2, tokens, 6])?, View::new(&more, [2, tokens, 1])?].map(Some);
        for outputs in on_each(&graphs::moved::ENTRY, inputs, &[]) {
            let y = &outputs?[0];
            assert_eq!((y.shape(), y.as_slice::<i32>()?), (&[2, tokens, 4][..], &expected[..]));
        }
    }
    Ok(())
}

#[test]
fn a_row_of_several_dims_is_numbered_as_one() -> Result<()> {
    let (x, gamma) = (steps(420), [1.0f32, -2.0, 3.0, 0.5]);
    let total = |at: usize| (at / 70 * 70..=at).map(|at| x[at] * gamma[at / 35 % 4]).sum::<f32>();
    let y = Vec::from_iter((0..420).map(|at| total(at) + (at % 70 + at / 70 * 1000) as f32));
    let sums = Vec::from_iter((0..70).map(|column| x[column..].iter().step_by(70).sum::<f32>()));
    for outputs in
        on_each(&graphs::placed::ENTRY, [View::new(&x, [3, 4, 5, 7])?, View::new(&gamma, [4])?].map(Some), &[])
    {
        let outputs = outputs?;
        assert_eq!((outputs[0].as_slice::<f32>()?, outputs[1].as_slice::<f32>()?), (&y[..], &sums[..]));
    }
    Ok(())
}

#[test]
fn a_spec_reaches_a_tile_function_of_its_own_crate() -> Result<()> {
    let (x, steps, mask) = ([250u8, 5, 7, 9].repeat(3), [10i8, -10, 1, 0], Vec::from_iter((0..12).map(|at| at >= 8)));
    for mask in [None, Some(View::new(&mask, [3, 4])?)] {
        let first = if mask.is_some() { [250, 5, 7, 9] } else { [255, 0, 8, 9] };
        for outputs in
            on_each(&graphs::brighten::ENTRY, [Some(View::new(&x, [3, 4])?), Some(View::new(&steps, [4])?), mask], &[])
        {
            assert_eq!(outputs?[0].as_slice::<u8>()?, [first, first, [255, 0, 8, 9]].concat());
        }
    }
    Ok(())
}

#[test]
fn a_score_function_comes_after_the_cap_and_before_the_mask_and_the_window() -> Result<()> {
    for (dtype, bound) in [(DType::F32, 2e-5), (DType::BF16, 4e-2)] {
        for (queries, keys, has_mask) in [(1, 2900, false), (150, 150, true), (130, 400, false), (200, 90, true)] {
            let shapes: [&[usize]; 4] = [&[1, 4, queries, 16], &[1, 2, keys, 16], &[1, 2, keys, 16], &[queries, keys]];
            let inputs = [0, 1, 2, 3].map(|seed| tensors::random(dtype, shapes[seed], seed as u64));
            let ([q, k, v, mask], mut expected) = (inputs.each_ref().map(tensors::values), Vec::new());
            for (row, q) in q.chunks(16).enumerate() {
                let (head, query) = (row / queries, row % queries);
                let weight = |key: usize| {
                    let distance = (query + keys) as i64 - (queries + key) as i64;
                    let product: f64 = q.iter().zip(&k[(head / 2 * keys + key) * 16..]).map(|(q, k)| q * k).sum();
                    let score = 4.0 * (product / 16.0).tanh() - 0.01 * head as f64 * distance.abs() as f64;
                    let is_seen = distance.abs() < 70 && distance % 3 != 2;
                    f64::from(is_seen) * (score + f64::from(has_mask) * mask[query * keys + key]).exp()
                };
                let weights = Vec::from_iter((0..keys).map(weight));
                let mixed = |column| {
                    weights
                        .iter()
                        .zip(v[head / 2 * keys * 16 + column..].iter().step_by(16))
                        .map(|(a, b)| a * b)
                        .sum::<f64>()
                };
                expected.extend((0..16).map(|column| mixed(column) / weights.iter().sum::<f64>().max(1e-300)));
            }
            let views = [0, 1, 2, 3].map(|input| (input < 3 || has_mask).then(|| inputs[input].view()));
            for (device, outputs) in on_each(&graphs::near::ENTRY, views, &[]).into_iter().enumerate() {
                for (at, (got, expected)) in tensors::values(&outputs?[0]).iter().zip(&expected).enumerate() {
                    assert!(
                        (got - expected).abs() <= bound,
                        "session {device}, {dtype}, {queries}×{keys} at {at}: {got}, not {expected}"
                    );
                }
            }
        }
    }
    Ok(())
}

#[test]
fn an_output_cannot_lie_on_a_spent_input_of_another_shape() -> Result<()> {
    let (mut a, b, mut p) = ([1.0f32; 6], View::new(&[2.0f32; 6], [3, 2])?, [0.0f32; 6]);
    let view = ViewMut::new(&mut a, [2, 3])?;
    let plan = packaged::apart::plan(Session::global()?, view.spec(), b.spec())?;
    let error = plan.run((view, b), (ViewMut::new(&mut p, [2, 3])?, InPlace(0)), &mut plan.workspace()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Overlap);
    assert!(error.to_string().starts_with("apart: `q` cannot be written over `a`"), "{error}");
    assert_eq!((a, p), ([1.0; 6], [0.0; 6]));
    Ok(())
}

#[test]
fn a_graph_with_a_move_is_a_node_only_at_its_own_rank() -> Result<()> {
    let x = steps(12);
    for outputs in on_each(&graphs::rest_of_any::ENTRY, [Some(View::new(&x, [4, 3])?)], &[]) {
        assert_eq!(outputs?[0].as_slice::<f32>()?, &x[3..]);
    }
    for outcome in on_each(&graphs::rest_of_any::ENTRY, [Some(View::new(&x, [3, 2, 2])?)], &[]) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains("`x` has rank 3, where the entry that reads it takes 2"), "{message}");
    }
    Ok(())
}
