//! What takes the operating system's help: accesses past a buffer, and tensors larger than memory.

use gearsmith::DType::{BF16, F16, F32};
use gearsmith::{Approximate, InPlace, View, ViewMut, f16};
use gearsmith_tests::{Case, Pages, machine, rows, skip, sweep, tensors};

fn run_at_page_edges(case: &Case) {
    for at_end in [false, true] {
        for sessions in machine::instruction_sets() {
            case.check(&Pages::call(&case.plan(&sessions.single), case.inputs.iter().map(Some), at_end));
        }
    }
}

#[test]
fn nothing_is_touched_outside_an_operand() {
    let narrow = (1..=17).flat_map(|width| [1, 15, 16, 64, 67].map(|rows| [rows, width, 1]));
    for size in narrow.chain(sweep::PATHS) {
        for (entry, short) in [("geglu", F16), ("softmax", F16), ("layer_norm", BF16), ("sum", F16)] {
            [F32, short].into_iter().for_each(|dtype| run_at_page_edges(&sweep::sized(entry, dtype, size)));
        }
    }
    for entry in ["sub_row", "group_norm_silu"] {
        sweep::paths(entry, F32).for_each(|case| run_at_page_edges(&case));
    }
}

/// Row 74,899 is the first to lie past 2³¹ elements.
const SHAPE: [usize; 2] = [74_901, 28_672];

#[test]
fn more_than_two_to_the_31_elements() {
    let [count, width] = SHAPE;
    let pages = Pages::new(count * width * size_of::<f16>()).filter(|_| !machine::is_quick());
    let Some(mut pages) = pages else {
        return skip("more than 2³¹ elements, which take 4 GiB of address space and some seconds");
    };
    let x = &mut pages.elements::<f16>()[..count * width];
    let marked = [0, 37_449, 74_898, 74_899, 74_900];
    for (mark, row) in (1u8..).zip(marked) {
        x[row * width + width - 1] = mark.into();
    }

    let x = View::new(x, SHAPE).unwrap();
    for session in machine::real_devices() {
        let y = tensors::values(&rows::sum::plan(session, x.spec(), -1).unwrap().call(x).unwrap()[0]);
        assert_eq!(marked.map(|row| y[row]), [1.0, 2.0, 3.0, 4.0, 5.0]);
        assert_eq!(y.iter().sum::<f64>(), 15.0);
    }
}

#[test]
fn a_gate_of_more_than_two_to_the_31_elements() {
    let ([count, width], half) = (SHAPE, SHAPE[1] / 2);
    let pages = Pages::new(count * width * size_of::<f16>()).filter(|_| !machine::is_quick());
    let Some(mut pages) = pages.filter(|_| has_free_memory(8 << 30)) else {
        return skip("a gate of more than 2³¹ elements, which takes 4 GiB of memory");
    };
    let x = &mut pages.elements::<f16>()[..count * width];
    let marked = [0, 74_898, 74_899, 74_900];
    for session in machine::real_devices() {
        for (mark, row) in (1u8..).zip(marked) {
            (x[row * width + half - 1], x[row * width + width - 1]) = (mark.into(), 16u8.into());
        }
        let view = ViewMut::new(x, SHAPE).unwrap();
        let plan = rows::geglu::plan(session, view.spec(), -1, Approximate::Tanh).unwrap();
        plan.run(view, (InPlace(0), InPlace(0)), &mut plan.workspace()).unwrap();
        assert_eq!(marked.map(|row| x[row * width + half - 1].to_f32()), [16.0, 32.0, 48.0, 64.0]);
    }
}

fn has_free_memory(bytes: usize) -> bool {
    let status = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let available = status.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.trim().strip_suffix(" kB"));
    available.and_then(|kib| kib.parse::<usize>().ok()).is_some_and(|kib| kib >= bytes / 1024)
}

/// Three rows, 2³¹ elements apart in the input and in the outputs.
#[test]
fn rows_more_than_two_to_the_32_elements_apart() {
    const STRIDE: usize = 1 << 31;
    for width in [5, 77, 3000, 28_672] {
        let pages = [(); 2].map(|_| Pages::new((2 * STRIDE + width) * size_of::<f16>()));
        let [Some(mut x), Some(mut y)] = pages else {
            return skip("rows 2³¹ elements apart, which take 16 GiB of address space");
        };
        let (x, y, case) = (x.elements::<f16>(), y.elements::<f16>(), Case::new("softmax", F16, &[[3, width]]));
        for (row, values) in case.inputs[0].as_slice::<f16>().unwrap().chunks(width).enumerate() {
            x[row * STRIDE..][..width].copy_from_slice(values);
        }

        let (shape, strides) = ([3, width], [STRIDE as isize, 1]);
        let (input, output) = (View::strided(x, shape, strides).unwrap(), ViewMut::strided(y, shape, strides).unwrap());
        let plan = rows::softmax::plan(machine::best(), input.spec(), -1).unwrap();
        plan.run(input, output, &mut plan.workspace()).unwrap();
        case.check(&[tensors::from_fn(F16, &shape, |index| y[index / width * STRIDE + index % width].into())]);
    }
}
