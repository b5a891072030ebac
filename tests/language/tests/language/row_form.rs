use gearsmith::{Approximate, DType, ErrorKind, Result, Tensor, View, bf16, f16};
use gearsmith_language_tests::kernels::{biased, film, gated, names, scaled_rms, shifted, uncommon};
use gearsmith_language_tests::sessions;

fn wave(count: usize, step: f32) -> Vec<f32> {
    (0..count).map(|index| 3.0 * (index as f32 * step).sin()).collect()
}

#[track_caller]
fn assert_close(got: &Tensor, expected: impl IntoIterator<Item = f64>) {
    let (got, expected) = (got.as_slice::<f32>().unwrap(), expected.into_iter().collect::<Vec<_>>());
    assert_eq!(got.len(), expected.len());
    for (index, (&got, expected)) in got.iter().zip(expected).enumerate() {
        assert!(
            (f64::from(got) - expected).abs() <= 1e-5 * expected.abs() + 3e-6,
            "element {index}: {got}, not {expected}"
        );
    }
}

#[test]
fn an_operand_keeps_its_own_dtype() -> Result<()> {
    let (x, gamma): (Vec<bf16>, _) = (wave(320, 0.3).into_iter().map(bf16::from_f32).collect(), wave(40, 0.7));
    let y = scaled_rms(View::new(&x, [8, 40])?, View::new(&gamma, [40])?, 0.25)?;
    for (x, y) in x.chunks(40).zip(y.as_slice::<bf16>()?.chunks(40)) {
        let rms = (x.iter().map(|x| x.to_f64().powi(2)).sum::<f64>() / 40.0 + 0.25).sqrt();
        for ((x, y), &gamma) in x.iter().zip(y).zip(&gamma) {
            let expected = x.to_f64() / rms * f64::from(gamma);
            assert!((y.to_f64() - expected).abs() <= expected.abs() / 255.0, "{y}, not {expected}");
        }
    }
    let error = scaled_rms(View::new(&x, [8, 40])?, View::new(&x[..40], [40])?, 0.25).unwrap_err();
    assert_eq!(
        (error.kind(), &*error.to_string()),
        (ErrorKind::DType, "scaled_rms: `gamma` is bf16, but is declared as f32")
    );
    Ok(())
}

#[test]
fn each_switch_and_optional_operand_picks_a_variant() -> Result<()> {
    assert_eq!(shifted::ENTRY.outputs().collect::<Vec<_>>(), ["y", "over", "y2"]);
    let mut keys = std::collections::BTreeSet::new();
    for (session, rows) in sessions(1).iter().flat_map(|session| [(session, 3), (session, 5)]) {
        let (x, bias, scale) = (wave(rows * 20, 0.3), wave(20, 0.9), wave(rows + 1, 1.1).split_off(1));
        for (with_bias, flip) in [(false, false), (false, true), (true, false), (true, true)] {
            let inputs = (
                View::new(&x, [rows, 20])?,
                with_bias.then_some(View::new(&bias, [20])?),
                View::new(&scale, [rows, 1])?,
            );
            let plan =
                shifted::plan(session, inputs.0.spec(), inputs.1.map(|bias| bias.spec()), inputs.2.spec(), flip)?;
            keys.insert(plan.key());
            let outputs = plan.call(inputs)?;

            let sum = |at: usize| f64::from(x[at]) + if with_bias { f64::from(bias[at % 20]) } else { 0.0 };
            let y: Vec<f64> =
                (0..x.len()).map(|at| sum(at) * if flip { -1.0 } else { 1.0 } * f64::from(scale[at / 20])).collect();
            assert_close(&outputs[0], y.clone());
            assert_close(&outputs[1], y.chunks(20).map(|row| row.iter().filter(|&&y| y > 2.5).count() as f64 / 20.0));
            assert_eq!((outputs[1].shape(), outputs[2].dtype()), (&[rows, 1][..], DType::F16));
            assert!(
                outputs[2].as_slice::<f16>()?.iter().zip(&y).all(|(got, y)| (got.to_f64() - y.min(2.5)).abs() < 0.01)
            );
        }
    }
    assert_eq!(keys.len(), 8);
    Ok(())
}

#[test]
fn a_module_holds_helpers_and_a_row_splits_in_three() -> Result<()> {
    let x = wave(36, 0.47);
    let y = gated(View::new(&x, [2, 6, 3])?, Approximate::Erf)?;
    assert_eq!(y.shape(), [2, 2, 3]);
    let expected = |at: usize| {
        let [a, b, c] = [0, 6, 12].map(|part| f64::from(x[at / 6 * 18 + part + at % 6]));
        let weight = 1.0 / (1.0 + (-c / 2.0).exp());
        a * weight + b / 2.0 * (1.0 + libm::erf(b / 2f64.sqrt())) * (1.0 - weight)
    };
    assert_close(&y, (0..12).map(expected));
    Ok(())
}

#[test]
fn the_uncommon_functions_mean_what_they_say() -> Result<()> {
    let data = wave(50, 0.21);
    let (x, each) = (View::new(&data, [50])?, || data.iter().map(|&x| (f64::from(x), f64::from(x).abs() + 1.0)));
    for session in sessions(1) {
        let outputs = uncommon::plan(&session, x.spec())?.call(x)?;
        assert_close(&outputs[0], each().map(|(x, p)| 2.0 * x.exp2() + p.powf(1.5) + x.powi(3) + p.powi(-2)));
        assert_close(&outputs[1], each().map(|(_, p)| p.log2() + p.log10() + p.ln() + p.ln_1p()));
        assert_close(
            &outputs[2],
            each().map(|(x, _)| x.trunc() + x.floor() + x.ceil() + x.round_ties_even() + 2f64.copysign(x)),
        );
        assert_close(
            &outputs[3],
            each().map(|(x, _)| x * libm::erfc(x) + x.min(x.cos()) + if x < 0.0 { 0.0 } else { std::f64::consts::PI }),
        );
    }
    Ok(())
}

#[test]
fn parts_of_one_element_are_broadcast() -> Result<()> {
    let (x, p) = (wave(32, 0.3), [2.0f32, 1.0, -3.0, 0.5]);
    let expected = (0..32).map(|at| f64::from(x[at] * p[at / 16 * 2] + p[at / 16 * 2 + 1]));
    assert_close(&film(View::new(&x, [2, 16])?, View::new(&p, [2, 2])?)?, expected);
    Ok(())
}

#[test]
fn a_geared_dim_comes_from_whichever_optional_operand_is_passed() -> Result<()> {
    let (x, bias) = (View::new(&[0.0f32; 6], [2, 3])?, View::new(&[1.0f32, 2.0, 3.0], [3])?);
    assert_close(&biased(x, None, Some(bias))?, [1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
    assert_close(&biased(x, None, None)?, [0.0; 6]);
    assert_eq!(biased::ENTRY.stats().hits_by_gear, [1, 1]);
    Ok(())
}

#[test]
fn names_mean_what_they_mean_to_rustc() -> Result<()> {
    let x = View::new(&[1.0f32, 2.0], [2])?;
    assert_close(&names::scoped(x)?, [11.0, 17.0]);
    assert_close(&names::doubled(x)?, [2.0, 4.0]);
    Ok(())
}
