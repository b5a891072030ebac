use gearsmith::DType::{BF16, F16, F32};
use gearsmith_tests::Case;

#[test]
fn every_axis_of_every_rank() {
    const DIMS: [usize; 8] = [2, 3, 1, 2, 5, 2, 3, 18];
    for rank in 1..=DIMS.len() {
        for dim in -(rank as i64)..rank as i64 {
            let mut shape = DIMS[DIMS.len() - rank..].to_vec();
            Case::new("softmax", F32, &[&shape]).with("dim", dim).verify();
            Case::new("sum", F16, &[&shape]).with("dim", dim).verify();
            shape[dim.rem_euclid(rank as i64) as usize] *= 2;
            Case::new("geglu", F16, &[&shape]).with("dim", dim).verify();
        }
    }
}

#[test]
fn operands_broadcast_as_in_numpy() {
    let pairs: [(&[usize], &[usize]); 14] = [
        (&[], &[]),
        (&[37], &[]),
        (&[5, 37], &[1]),
        (&[5, 37], &[37]),
        (&[70, 3], &[3]),
        (&[70, 3], &[70, 1]),
        (&[5, 1], &[1, 37]),
        (&[40, 1], &[1, 3]),
        (&[2, 3, 40], &[2, 1, 40]),
        (&[2, 6, 9, 9], &[6, 1, 1]),
        (&[4, 1, 5, 1], &[3, 1, 2]),
        (&[2, 1, 2, 1, 2, 1, 2, 1], &[1, 3, 1, 3, 1, 3, 1, 3]),
        (&[700, 600], &[700, 1]),
        (&[0, 5], &[1, 5]),
    ];
    for (a, b) in pairs {
        for dtype in [F32, BF16] {
            Case::new("add", dtype, &[a, b]).verify();
            Case::new("add", dtype, &[b, a]).verify();
        }
    }
}
