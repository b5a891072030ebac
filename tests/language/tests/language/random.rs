use fastrand::Rng;
use gearsmith::{Result, View};
use gearsmith_language_tests::{everywhere, interpreter, random, randomised};

#[test]
fn random_kernels_match_the_interpreter() -> Result<()> {
    let (mut rng, sessions) = (Rng::with_seed(7), everywhere());
    let (mut checked, mut tight, mut paths) = (0, 0, std::collections::BTreeSet::new());
    for (kernel, entry) in random::kernels().iter().zip(randomised::ENTRIES) {
        for &[outer, axis, inner] in &kernel.shapes {
            let mut values = |count: usize| (0..count).map(|_| rng.f32() * 4.0 - 2.0).collect::<Vec<f32>>();
            let (x, w, r, s) = (values(outer * 2 * axis * inner), values(axis), values(outer * inner), values(1)[0]);
            let inputs = [
                View::new(&x, [outer, 2 * axis, inner])?,
                View::new(&w, [axis, 1])?,
                View::new(&r, [outer, 1, inner])?,
            ];
            let mut results = Vec::new();
            for session in &sessions {
                let plan = entry.plan(session, &inputs.map(|view| Some(view.spec())), &[s.into()])?;
                paths.insert(plan.key().path());
                results.push((session, plan.call(inputs)?));
            }

            for (row, &per_row) in r.iter().enumerate() {
                let element = |length: usize, at: usize| (row / inner * length + at) * inner + row % inner;
                let lines = interpreter::run(kernel, axis, |name, at| match name {
                    "a" => x[element(2 * axis, at)],
                    "b" => x[element(2 * axis, axis + at)],
                    "w" => w[at],
                    "r" => per_row,
                    _ => s,
                });
                for ((session, tensors), (output, length)) in
                    results.iter().flat_map(|result| [(result, (0, axis)), (result, (1, 1))])
                {
                    for (at, expected) in lines[kernel.outputs[output]][..length].iter().enumerate() {
                        let got = tensors[output].as_slice::<f32>()?[element(length, at)];
                        assert!(
                            (f64::from(got) - expected.value).abs() <= expected.error,
                            "{session:?}, [{outer}, {axis}, {inner}], output {output}, row {row}, element {at}: {got}, not {expected:?}\n{}",
                            kernel.source()
                        );
                        checked += 1;
                        tight += usize::from(expected.error <= 1e-3 * expected.value.abs().max(1.0));
                    }
                }
            }
        }
    }
    assert!(tight * 10 >= checked * 9, "only {tight} of {checked} bounds are tight enough to mean something");
    assert!([1, 3, 4, 5, 6, 7].iter().all(|path| paths.contains(path)), "only the paths {paths:?} ran");
    Ok(())
}
