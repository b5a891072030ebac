use std::mem::MaybeUninit;
use std::sync::Arc;

use gearsmith::DType::F32;
use gearsmith::{ErrorKind, InPlace, Session, Tensor, View, ViewMut};
use gearsmith_tests::machine::best;
use gearsmith_tests::tensors::identical;
use gearsmith_tests::{Layout, maps, plain, rows, sweep};
use ndarray::{Array2, ArrayViewD, Axis, s};

use crate::errors::refused;

#[test]
fn ndarray_views_convert_with_their_strides() {
    let matrix = Array2::from_shape_fn((6, 40), |(row, column)| (row * 40 + column) as f32);
    for x in [matrix.view(), matrix.t(), matrix.slice(s![1..;2, 3..]), matrix.slice(s![..;-1, ..;-3])] {
        let y = rows::sum(x.try_into().unwrap(), 1).unwrap();
        assert_eq!(ArrayViewD::<f32>::try_from(&y).unwrap(), x.sum_axis(Axis(1)).insert_axis(Axis(1)).into_dyn());
    }
}

#[test]
fn interleaved_ndarray_views_are_read_and_written_where_they_lie() {
    let mut matrix = Array2::from_shape_fn((3, 40), |(row, column)| (row * 40 + column) as f32);
    let expected = &matrix.slice(s![.., ..;2]) * 2.0;
    let (even, odd) = matrix.multi_slice_mut((s![.., ..;2], s![.., 1..;2]));
    let x = View::try_from(even.view()).unwrap();
    let plan = maps::add::plan(best(), x.spec(), x.spec()).unwrap();
    plan.run((x, x), ViewMut::try_from(odd).unwrap(), &mut plan.workspace()).unwrap();
    assert_eq!(matrix.slice(s![.., 1..;2]), expected);
}

#[test]
fn an_output_may_be_uninitialised() {
    for case in sweep::paths("softmax", F32) {
        let (plan, x) = (case.plan(best()), &case.inputs[0]);
        let mut y = Vec::<f32>::with_capacity(x.spec().len());
        let output = ViewMut::uninit(&mut y.spare_capacity_mut()[..x.spec().len()], x.shape()).unwrap();
        plan.run(x, output, &mut plan.workspace()).unwrap();
        // SAFETY: the run has written these elements.
        unsafe { y.set_len(x.spec().len()) };
        case.check(&[Tensor::from_slice(&y, x.shape()).unwrap()]);
    }
}

#[test]
fn an_input_may_not_be_uninitialised() {
    let mut memory = [MaybeUninit::<f32>::uninit(); 8];
    let x = ViewMut::uninit(&mut memory, [8]).unwrap();
    let plan = plain::exp::plan(best(), x.spec()).unwrap();
    refused(plan.run(x, InPlace(0), &mut plan.workspace()), ErrorKind::Argument, "exp: input `x` is uninitialised");
}

#[test]
fn a_rayon_pool_stands_in_for_ours() {
    let pool = Arc::new(rayon_core::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    let given = Session::builder().rayon(Some(pool.clone())).build().unwrap();
    let current = pool.install(|| Session::builder().rayon(None).build().unwrap());
    assert_eq!((given.threads(), current.threads()), (3, 3));

    for size in [[2001, 77, 1], [1, 300_001, 1]] {
        let case = sweep::sized("softmax", F32, size);
        let run = |session| case.run(session, &Layout::Aligned, &Layout::Aligned).outputs;
        let ours = run(best());
        assert!(identical(&run(&given), &ours), "{case} from outside the pool");
        assert!(identical(&pool.install(|| run(&current)), &ours), "{case} from within the pool");
    }
}
