use gearsmith::{Result, Tensor, View};

#[track_caller]
fn assert_all(y: &Tensor, expected: f32) {
    for value in y.as_slice::<f32>().unwrap() {
        assert!((value - expected).abs() < 1e-5, "{value} is not {expected}");
    }
}

#[test]
fn equal_scores_get_equal_shares() -> Result<()> {
    // 1 and 64 are gears, and 5 takes the fallback.
    for rows in [1, 64, 5] {
        let x = vec![3.0f32; rows * 128];
        let y = CRATE::ops::scores(View::new(&x, [rows, 128])?)?;
        assert_all(&y, 1.0 / 128.0);
    }
    Ok(())
}

#[test]
fn a_constant_row_becomes_gamma() -> Result<()> {
    let x = View::new(&[3.0f32; 512], [1, 512])?;
    let gamma = View::new(&[0.5f32; 512], [512])?;
    let alone = CRATE::kernels::scaled_rms(x, gamma, 1e-6)?;
    assert_all(&alone, 0.5);

    let residual = View::new(&[-7.0f32; 512], [1, 512])?;
    let fused = CRATE::ops::block(x, residual, gamma)?;
    assert_all(&fused, -0.5);
    Ok(())
}
