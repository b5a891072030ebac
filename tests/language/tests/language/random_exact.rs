use fastrand::Rng;
use gearsmith::{DType, Result, Tensor};
use gearsmith_language_tests::exact_references::{REFERENCES, Row};
use gearsmith_language_tests::random_exact::{Kernel, kernels};
use gearsmith_language_tests::{everywhere, randomised};
use gearsmith_test_support::{Buffer, Layout};

fn inputs(kernel: &Kernel, [outer, axis, inner]: [usize; 3], rng: &mut Rng) -> Result<Vec<Tensor>> {
    const ODD: [f32; 8] = [f32::INFINITY, f32::NEG_INFINITY, -0.0, -0.5, 127.5, -128.9, 3e9, -1e19];
    let (whole, mut tensors) = (vec![outer, axis, inner], Vec::new());
    let bytes = [DType::U8, DType::I8, DType::Bool].map(|dtype| (dtype, whole.clone()));
    let others = [(DType::I32, vec![axis, 1]), (DType::I64, vec![outer, 1, inner])];
    for (dtype, shape) in [(DType::F32, vec![outer, kernel.parts * axis, inner])].into_iter().chain(bytes).chain(others)
    {
        let mut tensor = Tensor::zeros(dtype, shape)?;
        for element in tensor.as_bytes_mut()?.chunks_mut(dtype.size()) {
            let bits: i64 = match dtype {
                DType::F32 if rng.usize(..4 * axis) == 0 => f32::NAN.to_bits().into(),
                DType::F32 => ODD.get(rng.usize(..80)).copied().unwrap_or(rng.f32() * 600.0 - 300.0).to_bits().into(),
                DType::Bool => rng.i64(0..2),
                _ => rng.i64(..) >> rng.u32(..64),
            };
            element.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        }
        tensors.push(tensor);
    }
    Ok(tensors)
}

/// The bits of each element of each output.
fn expected(
    index: usize,
    kernel: &Kernel,
    [outer, axis, inner]: [usize; 3],
    inputs: &[Tensor],
    k: i32,
) -> Result<[Vec<i64>; 4]> {
    let (mut outputs, mut sums) =
        ([2 * axis, axis, 1, 0].map(|length| vec![0; outer * length * inner]), vec![0.0f32; axis]);
    for row in 0..outer * inner {
        let places = |length: usize| (0..length).map(move |at| (row / inner * length + at) * inner + row % inner);
        macro_rules! line {
            ($input:expr, $length:expr) => {
                &inputs[$input].as_slice().map(|all| Vec::from_iter(places($length).map(|at| all[at])))?
            };
        }
        let (w, r) = (inputs[4].as_slice()?, inputs[5].as_slice::<i64>()?[row]);
        let (x, b, c, m) = (line!(0, kernel.parts * axis), line!(1, axis), line!(2, axis), line!(3, axis));
        let [first, second, f, z, s] = REFERENCES[index](Row { x, b, c, m, w, r, k, row: row as i64 });
        let in_turns = || first.iter().zip(&second).flat_map(|(&a, &b)| [a, b]).collect();
        let y = if kernel.is_interleaved { in_turns() } else { [&first[..], &second].concat() };
        for (output, values) in outputs.iter_mut().zip([y, f, z]) {
            places(values.len()).zip(values).for_each(|(at, value)| output[at] = value);
        }
        sums.iter_mut().zip(s).for_each(|(sum, term)| *sum += f32::from_bits(term as u32));
    }
    outputs[3] = sums.iter().map(|sum| sum.to_bits().into()).collect();
    Ok(outputs)
}

#[test]
fn random_kernels_with_integers_mean_what_rust_does() -> Result<()> {
    let (mut rng, mut paths) = (Rng::with_seed(7), std::collections::BTreeSet::new());
    for (index, kernel) in kernels().iter().enumerate() {
        let entry = randomised::ENTRIES.iter().find(|entry| entry.name() == kernel.name).unwrap();
        for &shape in &kernel.shapes {
            let (inputs, k) = (inputs(kernel, shape, &mut rng)?, rng.i32(..) >> rng.u32(..32));
            let expected = expected(index, kernel, shape, &inputs, k)?;
            for (session, layout) in everywhere()
                .iter()
                .flat_map(|it| [(it, Layout::Aligned), (it, Layout::STRIDED[rng.usize(..4)].clone())])
            {
                let given = Vec::from_iter(inputs.iter().map(|it| Buffer::input(it, &layout).on(session.device())));
                let plan = entry.plan(session, &Vec::from_iter(given.iter().map(|it| Some(it.spec()))), &[k.into()])?;
                let mut outputs =
                    Vec::from_iter(plan.outputs().map(|it| Buffer::output(it, &layout).on(session.device())));
                let mut views = Vec::from_iter(outputs.iter_mut().map(|it| it.view_mut().into()));
                let mut reads = Vec::from_iter(given.iter().map(|it| it.view().into()));
                plan.run(&mut reads[..], &mut views[..], &mut plan.workspace())?;
                paths.insert(plan.key().path());

                let case = || format!("{session:?}, {shape:?}, {layout:?}\n{}", kernel.source());
                for (number, (output, expected)) in outputs.into_iter().zip(&expected).enumerate() {
                    let output =
                        output.into_tensor().unwrap_or_else(|| panic!("it wrote beside output {number}: {}", case()));
                    let (size, bytes) = (output.dtype().size(), output.as_bytes()?);
                    assert_eq!(bytes.len(), size * expected.len());
                    for (at, (got, expected)) in bytes.chunks(size).zip(expected).enumerate() {
                        assert_eq!(got, &expected.to_le_bytes()[..size], "output {number}, element {at}: {}", case());
                    }
                }
            }
        }
    }
    assert!([1, 3, 4, 5, 6].iter().all(|path| paths.contains(path)), "only the paths {paths:?} ran");
    Ok(())
}
