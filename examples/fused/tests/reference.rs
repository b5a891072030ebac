use gearsmith::{Result, View};

const WIDTH: usize = 2304;

#[test]
fn matches_the_formula_in_f64_on_and_off_the_gears() -> Result<()> {
    let wave = |count: usize, step: f32| (0..count).map(|i| 40.0 * (i as f32 * step).sin()).collect::<Vec<f32>>();
    for tokens in [1, 128, 5] {
        let (x, residual, gamma) = (wave(tokens * WIDTH, 0.37), wave(tokens * WIDTH, 0.11), wave(WIDTH, 0.05));
        let rows = |data| View::new::<f32>(data, [tokens, WIDTH]);
        let y = fused::softcap_rms(rows(&x)?, rows(&residual)?, View::new(&gamma, [WIDTH])?, 30.0, 1e-6)?;

        let h: Vec<f64> =
            x.iter().zip(&residual).map(|(&x, &r)| f64::from(r) + 30.0 * (f64::from(x) / 30.0).tanh()).collect();
        for (h, y) in h.chunks(WIDTH).zip(y.as_slice::<f32>()?.chunks(WIDTH)) {
            let rms = (h.iter().map(|h| h * h).sum::<f64>() / WIDTH as f64 + 1e-6).sqrt();
            for ((h, &y), &gamma) in h.iter().zip(y).zip(&gamma) {
                let (gain, error) = (1.0 + f64::from(gamma), f64::from(y) - h / rms * (1.0 + f64::from(gamma)));
                assert!(error.abs() <= 1e-5 * f64::from(y).abs() + 1e-6 * gain.abs().max(1.0), "off by {error}");
            }
        }
    }
    let stats = fused::softcap_rms::ENTRY.stats();
    assert_eq!((stats.hits, stats.misses), (2, 1));
    Ok(())
}
