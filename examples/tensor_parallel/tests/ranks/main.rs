//! Each test starts itself again as two ranks, which talk over loopback.

mod overlap;

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use gearsmith::mpi::Threading;
use gearsmith::mpi::topology::SimpleCommunicator;
use gearsmith::mpi::traits::{Communicator, CommunicatorCollectives};
use gearsmith::{DType, ErrorKind, Result, Session, Tensor, TensorSpec, View, f16, mpi};

gearsmith::include_spec!("tests/products.toml");

fn mpirun(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("mpirun");
    command.args("-n 2 --oversubscribe --bind-to none --timeout 200 --allow-run-as-root".split(' '));
    command.args("--mca btl tcp,self --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo".split(' '));
    command.arg(program);
    command
}

/// Runs the calling test's body on each of two ranks, with that rank's number.
fn on_two_ranks(patience: u64, body: impl FnOnce(&Session, usize)) {
    in_a_world_of_two(Threading::Single, |world| body(&session(world, patience), world.rank() as usize));
}

fn session(communicator: &SimpleCommunicator, patience: u64) -> Session {
    Session::builder().threads(2).mpi(communicator, Duration::from_secs(patience)).build().unwrap()
}

fn in_a_world_of_two(threading: Threading, body: impl FnOnce(&SimpleCommunicator)) {
    if env::var_os("OMPI_COMM_WORLD_SIZE").is_none() {
        let test = thread::current().name().unwrap().to_owned();
        let output = mpirun(env::current_exe().unwrap()).args(["--exact", &test]).output().expect("mpirun starts");
        let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && text.matches("1 passed").count() == 2, "{text}");
        return;
    }
    let (universe, granted) = mpi::initialize_with_threading(threading).unwrap();
    assert_eq!(granted, threading);
    body(&universe.world());
    universe.world().barrier();
}

/// Other values on each rank.
fn operand(shape: &[usize], rank: usize) -> Tensor {
    let values: Vec<f32> =
        (0..shape.iter().product()).map(|at: usize| (at as f32 * 0.37 + rank as f32).sin() + 0.3).collect();
    Tensor::from_slice(&values, shape).unwrap()
}

fn product(session: &Session, a: &Tensor, b: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let plan = products::plain::plan(session, a.spec(), b.spec(), bias.map(Tensor::spec))?;
    Ok(plan.call((a, b, bias.map(Tensor::view)))?.remove(0))
}

/// The sum over two ranks, whose depths differ, of `element(rank, term)`.
fn sum(element: impl Fn(usize, usize) -> f64) -> f64 {
    (0..2).flat_map(|rank| (0..depth(rank)).map(move |term| (rank, term))).map(|(rank, term)| element(rank, term)).sum()
}

fn depth(rank: usize) -> usize {
    20 + 13 * rank
}

fn at(tensor: &Tensor, index: usize) -> f64 {
    tensor.as_slice::<f32>().unwrap()[index % tensor.spec().len()].into()
}

#[track_caller]
fn assert_near(y: &Tensor, expected: impl Fn(usize) -> f64) {
    let squares = |of: &dyn Fn(usize) -> f64| (0..y.spec().len()).map(|index| of(index).powi(2)).sum::<f64>();
    assert!(squares(&|index| at(y, index) - expected(index)) <= 1e-10 * squares(&expected), "{}", y.spec());
}

#[test]
fn every_rank_gets_the_sum_of_all_products_and_biases() {
    on_two_ranks(100, |session, rank| {
        for (batch, rows, columns) in [(1, 1, 5), (1, 300, 37), (3, 131, 16), (70, 2, 3), (2, 0, 4), (1, 1100, 1)] {
            for (batch_of_b, bias) in [(1, vec![columns]), (batch, vec![rows, columns])] {
                let shapes =
                    |rank| [vec![batch, rows, depth(rank)], vec![batch_of_b, depth(rank), columns], bias.clone()];
                let all = [0, 1].map(|rank| shapes(rank).map(|shape| operand(&shape, rank)));
                let [a, b, bias] = &all[rank];
                assert_near(&product(session, a, b, Some(bias)).unwrap(), |index| {
                    let (row, column) = (index / columns, index % columns);
                    let term = |rank: usize, term| {
                        let ([a, b, _], depth) = (&all[rank], depth(rank));
                        at(a, row * depth + term) * at(b, (row / rows * depth + term) * columns + column)
                    };
                    sum(term) + at(&all[0][2], index) + at(&all[1][2], index)
                });
            }
        }
    });
}

#[test]
fn operands_may_be_vectors_or_transposed() {
    on_two_ranks(100, |session, rank| {
        let [vectors, tall, wide] =
            [&[][..], &[200], &[9]].map(|outer| [0, 1].map(|rank| operand(&[outer, &[depth(rank)]].concat(), rank)));
        let of = |all: &[Tensor; 2], row: usize, rank: usize, term| at(&all[rank], row * depth(rank) + term);
        let y = product(session, &tall[rank], &vectors[rank], None).unwrap();
        assert_near(&y, |row| sum(|rank, term| of(&tall, row, rank, term) * of(&vectors, 0, rank, term)));
        let y = product(session, &vectors[rank], &vectors[rank], None).unwrap();
        assert_near(&y, |_| sum(|rank, term| of(&vectors, 0, rank, term).powi(2)));

        let a = View::strided(tall[rank].as_slice::<f32>().unwrap(), [depth(rank), 200], [1, depth(rank) as isize])
            .unwrap();
        let y = products::turned::plan(session, a.spec(), wide[rank].spec()).unwrap().call((a, &wide[rank])).unwrap();
        assert_near(&y[0], |index| {
            sum(|rank, term| of(&tall, index / 9, rank, term) * of(&wide, index % 9, rank, term))
        });
    });
}

#[test]
fn halves_are_summed_as_floats() {
    on_two_ranks(100, |session, rank| {
        // Each rank's product is over the largest `f16`.
        let half = |value: f32| Tensor::from_slice(&[f16::from_f32(value)], [1, 1]).unwrap();
        let y = product(session, &half(512.0), &half([256.0, -255.0][rank]), None).unwrap();
        assert_eq!(y.as_slice::<f16>().unwrap(), [f16::from_f32(512.0)]);
    });
}

#[test]
fn ranks_that_disagree_all_get_an_error_and_can_go_on() {
    on_two_ranks(100, |session, rank| {
        let zeros = |spec: TensorSpec| Tensor::zeros(spec.dtype(), spec.shape()).unwrap();
        let attempt = |dtype, rows| {
            let [a, b] = [[rows, 4], [4, 3]].map(|shape| zeros(TensorSpec::new(dtype, shape).unwrap()));
            product(session, &a, &b, None)
        };
        for (dtype, rows, theirs) in
            [(DType::F32, 500, "f32[500, 3]"), (DType::F16, 2, "f16[2, 3]"), (DType::F32, 0, "f32[0, 3]")]
        {
            let error = if rank == 0 { attempt(DType::F32, 2) } else { attempt(dtype, rows) }.unwrap_err();
            let text = error.to_string();
            assert_eq!(error.kind(), ErrorKind::Ranks);
            assert!(text.contains("rank 0 computes f32[2, 3]") && text.contains(&format!("rank 1 {theirs}")), "{text}");
        }
        attempt(DType::F32, 2).unwrap();
    });
}

#[test]
fn a_rank_that_never_calls_is_an_error_and_not_a_hang() {
    on_two_ranks(1, |session, rank| {
        let square = operand(&[4, 4], rank);
        let attempt = |b| product(session, &square, b, None).unwrap_err();
        if rank == 1 {
            return assert_eq!(attempt(&operand(&[5, 4], rank)).kind(), ErrorKind::Shape);
        }
        assert!(attempt(&square).to_string().contains("another rank did not answer within 1s"));
        assert!(attempt(&square).to_string().contains("lost touch"));
    });
}

#[test]
fn another_thread_is_refused_unless_mpi_allows_it() {
    on_two_ranks(100, |session, rank| {
        let square = operand(&[4, 4], rank);
        let error = thread::scope(|scope| scope.spawn(|| product(session, &square, &square, None)).join().unwrap());
        assert!(error.unwrap_err().to_string().contains("Threading::Serialized"));
    });
}

/// The ranks begin with different sessions, so a lock that was held for a whole sum would leave both waiting.
#[test]
fn sessions_on_two_threads_are_never_inside_mpi_together() {
    in_a_world_of_two(Threading::Serialized, |world| {
        let (rank, sessions) = (world.rank() as usize, [(); 2].map(|()| session(world, 20)));
        let sums = |index: usize| {
            let filled = |value: usize, shape: [usize; 2]| Tensor::from_slice(&[value as f32; 1024], shape).unwrap();
            let (a, b) = (filled(1 + index, [256, 4]), filled(1 + rank, [4, 256]));
            for _ in 0..5 {
                assert_near(&product(&sessions[index], &a, &b, None).unwrap(), |_| 12.0 * (1 + index) as f64);
            }
        };
        let before = overlap::calls();
        thread::scope(|scope| {
            scope.spawn(|| sums(rank));
            while overlap::calls() == before {
                thread::yield_now();
            }
            scope.spawn(|| sums(1 - rank));
            // Making and dropping a session are calls of MPI too.
            drop(session(world, 20));
        });
        assert_eq!(overlap::most_at_once(), 1);
    });
}

/// It checks its own numbers. Its times mean something only in a release build on a quiet machine, so one
/// round is enough.
#[test]
fn the_example_matches_one_rank() {
    assert!(mpirun(env!("CARGO_BIN_EXE_tensor-parallel")).arg("1").status().unwrap().success());
}
