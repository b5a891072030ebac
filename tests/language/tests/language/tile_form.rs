use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use gearsmith::{
    DType, ErrorKind, Float, Result, Session, Stream, Tensor, TensorSpec, TilingData, View, ViewMut, bf16, f16,
};
use gearsmith_language_tests::graph_kernels::{brighten, every_other};
use gearsmith_language_tests::kernels::{Inner, ScanTiling, histogram, scan};
use gearsmith_language_tests::{packaged, sessions};

/// The positions of the `k` greatest, by a stable sort.
fn sorted_top<T: Float>(x: &[T], width: usize, k: usize) -> Vec<i64> {
    let top = |row: &[T]| {
        let mut order: Vec<usize> = (0..width).collect();
        order.sort_by(|&a, &b| row[b].to_f32().total_cmp(&row[a].to_f32()));
        order.into_iter().take(k).map(|index| index as i64)
    };
    x.chunks(width).flat_map(top).collect()
}

fn values<T: Float>(count: usize) -> Vec<T> {
    let mut rng = Rng::with_seed(count as u64);
    (0..count)
        .map(|index| T::from_f32(if index % 997 == 500 { f32::NAN } else { rng.i16(1..400) as f32 - 200.5 }))
        .collect()
}

fn check_top_k<T: Float>(session: &Session) -> Result<()> {
    for (shape, k) in [(&[7][..], 7), (&[3, 1], 1), (&[2, 50, 129], 4), (&[40, 3000], 70), (&[0, 9], 2)] {
        let (width, data) = (shape[shape.len() - 1], values::<T>(shape.iter().product()));
        let x = View::new(&data, shape)?;
        let outputs = top_k::top_k::plan(session, x.spec(), k)?.call(x)?;
        let indices = outputs[1].as_slice::<i64>()?;
        assert_eq!(indices, sorted_top(&data, width, k), "{} {shape:?}", session.isa());
        let picked =
            indices.iter().enumerate().map(|(at, &index)| data[at / k * width + index as usize].to_f32().to_bits());
        assert!(outputs[0].as_slice::<T>()?.iter().map(|value| value.to_f32().to_bits()).eq(picked));
    }
    Ok(())
}

#[test]
fn top_k_matches_a_sort() -> Result<()> {
    for session in sessions(3) {
        check_top_k::<f32>(&session)?;
        check_top_k::<f16>(&session)?;
        check_top_k::<bf16>(&session)?;
    }
    Ok(())
}

#[test]
fn declared_shapes_are_checked() -> Result<()> {
    let refusal = |shape: &[usize], k| -> Result<String> {
        Ok(top_k::top_k::plan(Session::global()?, TensorSpec::new(DType::F32, shape)?, k).unwrap_err().to_string())
    };
    assert_eq!(refusal(&[2, 3], 4)?, "top_k: the kernel requires `k <= n`, but its sides are 4 and 3");
    assert_eq!(refusal(&[], 1)?, "top_k: `x` has shape [], which does not match `[.., n]`");
    Ok(())
}

#[test]
fn a_spec_reaches_a_package_on_and_off_its_gears() -> Result<()> {
    for (rows, gear) in [(1, Some(1)), (64, Some(2)), (9, None)] {
        let data = values::<bf16>(rows * 1000);
        let x = View::new(&data, [rows, 1000])?;
        assert_eq!(packaged::best::plan(Session::global()?, x.spec())?.key().gear(), gear);
        assert_eq!(packaged::best(x)?.1.as_slice::<i64>()?, sorted_top(&data, 1000, 5));
    }
    let logits: Vec<f32> = (0..1200).map(|index| (index * 7 % 300) as f32 / 50.0).collect();
    let (classes, probabilities) = packaged::likeliest(View::new(&logits, [4, 300])?)?;
    assert_eq!(classes.as_slice::<i64>()?, sorted_top(&logits, 300, 5));
    let greatest = 5.98f64.exp() / logits[..300].iter().map(|&x| f64::from(x).exp()).sum::<f64>();
    assert!((f64::from(probabilities.as_slice::<f32>()?[0]) / greatest - 1.0).abs() < 1e-5);
    Ok(())
}

#[test]
fn a_tile_gets_its_rows_its_tiling_and_whole_weights() -> Result<()> {
    for (rows, offset) in [(6, 0), (5, 0), (6, 1)] {
        let ones = Tensor::from_slice(&[1.0f32; 32], [32])?;
        let x = View::new(&ones.as_slice::<f32>()?[offset..][..rows * 4], [rows, 4])?;
        let (y, seen) = scan(x, Tensor::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [4])?.view(), 10.0)?;
        assert_eq!(y.as_slice::<f32>()?, [11.0, 13.0, 16.0, 20.0].repeat(rows));
        let expected = (0..rows as i32).flat_map(|row| [row / 2 * 2, rows as i32, 3, (offset == 0).into()]);
        assert_eq!(seen.as_slice::<i32>()?, expected.collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn explain_shows_what_the_tiling_function_gave_for_a_gear() {
    let explained = scan::ENTRY.explain();
    let (gear, fallback) = explained.split_once("fallback").unwrap();
    assert!(
        gear.contains("gear 1: rows=6") && gear.contains("rows_per_tile: 2") && gear.contains("[6, 4, 3]"),
        "{gear}"
    );
    assert!(!fallback.contains("rows_per_tile"), "{fallback}");
}

#[test]
fn strided_operands_reach_a_tile_as_slices() -> Result<()> {
    let (data, mut y, mut seen) = ([1.0f32, 5.0, 2.0, 6.0, 3.0, 7.0, 4.0, 8.0], [0.0f32; 8], [0i32; 8]);
    let (x, weights) = (View::strided(&data, [2, 4], [1, 2])?, View::strided(&data, [4], [0])?);
    let plan = scan::plan(Session::global()?, x.spec(), weights.spec(), 0.0)?;
    plan.run(
        (x, weights),
        (ViewMut::strided(&mut y, [2, 4], [1, 2])?, ViewMut::new(&mut seen, [2, 4])?),
        &mut plan.workspace(),
    )?;
    assert_eq!(y, [1.0, 5.0, 3.0, 11.0, 6.0, 18.0, 10.0, 26.0]);
    Ok(())
}

#[test]
fn an_output_starts_as_zeros_whatever_its_strides_and_contents() -> Result<()> {
    let values = [0.0f32, 0.0, 3.0, 1.0, 1.0, 1.0, 2.0, 3.0, 2.0];
    let (x, expected) = (View::new(&values, [3, 3])?, [[2, 0, 0, 1], [0, 3, 0, 0], [0, 0, 2, 1]]);
    for session in sessions(3) {
        let plan = histogram::plan(&session, x.spec())?;
        assert_eq!(plan.call(x)?[0].as_slice::<i32>()?, expected.as_flattened());

        // Each run finds the workspace as the one before left it.
        let mut workspace = plan.workspace();
        for [row, column] in [[4, 1], [1, 3], [5, 1], [1, 3]] {
            let (mut counts, mut wanted) = ([70; 15], [70; 15]);
            (0..12).for_each(|at| wanted[at / 4 * row + at % 4 * column] = expected[at / 4][at % 4]);
            plan.run(x, ViewMut::strided(&mut counts, [3, 4], [row as isize, column as isize])?, &mut workspace)?;
            assert_eq!(counts, wanted, "strides {row} and {column}");
        }

        let mut binding = plan.bind([Tensor::from_slice(&values, [3, 3])?])?;
        for _ in 0..2 {
            binding.replay()?;
            assert_eq!(binding.outputs()[0].as_slice::<i32>()?, expected.as_flattened());
        }
    }
    Ok(())
}

#[test]
fn a_panic_in_any_tile_reaches_the_caller_and_leaves_the_pool_usable() -> Result<()> {
    let session = Session::builder().threads(3).build()?;
    let run = |data: &[f32]| {
        let (x, weights) = (View::new(data, [6000, 4])?, View::new(&[1.0f32; 4], [4])?);
        scan::plan(&session, x.spec(), weights.spec(), 0.0)?.call((x, weights))
    };
    for bad in [0, 12_000, 23_999].repeat(5) {
        let mut data = vec![1.0f32; 24_000];
        data[bad] = -1.0;
        let payload = catch_unwind(AssertUnwindSafe(|| run(&data))).unwrap_err();
        assert_eq!(payload.downcast_ref::<&str>(), Some(&"a negative element"));
        data[bad] = 1.0;
        assert_eq!(run(&data)?[0].as_slice::<f32>()?, [1.0, 2.0, 3.0, 4.0].repeat(6000));
    }
    Ok(())
}

#[test]
fn on_a_stream_a_panic_is_an_error_on_synchronise_and_skips_what_follows() -> Result<()> {
    let (session, weights) = (Session::builder().threads(3).build()?, || Tensor::from_slice(&[1.0f32; 4], [4]));
    let bind = |element: f32| {
        let x = Tensor::from_slice(&[element; 4], [1, 4])?;
        scan::plan(&session, x.spec(), weights()?.spec(), 0.0)?.bind([x, weights()?])
    };
    let (mut bad, mut good, stream) = (bind(-1.0)?, bind(1.0)?, Stream::new(&session)?);
    bad.replay_on(&stream)?;
    good.replay_on(&stream)?;
    let error = stream.synchronize().unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Kernel, "scan: a kernel panicked: a negative element"));
    assert_eq!(good.outputs()[0].as_slice::<f32>()?, [0.0; 4]);

    good.replay_on(&stream)?;
    stream.synchronize()?;
    assert_eq!(good.outputs()[0].as_slice::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
    Ok(())
}

#[test]
fn tiling_data_has_ascends_layout() -> Result<()> {
    let tiling = ScanTiling {
        rows_per_tile: 0x0102,
        inner: Inner { flag: 3, scale: 1.0 },
        shape: [4, 5, 6],
        offset: -2,
        last: 7,
    };
    #[rustfmt::skip]
    let bytes = [
        2, 1, 0, 0, 0, 0, 0, 0,
        3, 0, 0, 0, 0, 0, 0x80, 0x3f,
        4, 0, 0, 0, 5, 0, 0, 0, 6, 0, 0, 0, 0, 0, 0, 0,
        0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff,
        7, 0, 0, 0, 0, 0, 0, 0,
    ];
    assert_eq!(tiling.to_bytes(), bytes);
    assert_eq!(ScanTiling::from_bytes(&bytes)?, tiling);
    assert!(ScanTiling::from_bytes(&bytes[1..]).unwrap_err().to_string().ends_with("has 48 bytes, but got 47"));
    Ok(())
}

#[test]
fn a_tile_function_runs_in_place() -> Result<()> {
    let (mut x, steps) = ([1u8, 2, 3, 4, 5, 6], View::new(&[1i8, -1], [2])?);
    let view = gearsmith::ViewMut::new(&mut x, [3, 2])?;
    let plan = brighten::plan(gearsmith::Session::global()?, view.spec(), steps.spec(), None)?;
    plan.run((view, steps, None::<View<'_>>), gearsmith::InPlace(0), &mut plan.workspace())?;
    assert_eq!(x, [2, 1, 4, 3, 6, 5]);
    Ok(())
}

#[test]
fn a_dim_that_must_be_even_is_checked() -> Result<()> {
    assert_eq!(every_other(View::new(&[true, false, false, true], [4])?)?.as_slice::<bool>()?, [true, false]);
    let error = every_other(View::new(&[1u8; 3], [3])?).unwrap_err();
    assert_eq!(error.to_string(), "every_other: the kernel requires `d % 2 == 0`, but its sides are 1 and 0");
    let error = brighten(View::new(&[1u8; 3], [3])?, View::new(&[1i8; 3], [3])?, None).unwrap_err();
    assert_eq!(error.to_string(), "brighten: the kernel requires `n % 2 == 0`, but its sides are 1 and 0");
    Ok(())
}
