//! Bodies whose meaning follows from Rust's rules for types, names and branches.

use gearsmith::{Result, View};
use gearsmith_language_tests::sessions;

/// Makes a kernel of a function, and keeps it as plain Rust in the module `plain`.
macro_rules! twice {
    (#[$attribute:meta] $($function:tt)*) => {
        #[$attribute]
        $($function)*

        mod plain {
            use gearsmith::lang::*;
            $($function)*
        }
    };
}

#[allow(clippy::type_complexity, clippy::manual_unwrap_or, clippy::unnecessary_cast, reason = "these forms are tested")]
mod literals {
    twice! {
        #[gearsmith::kernel(inputs(n = [6], u = [6], o = [6]), outputs(a, b, c, d, e, f, g, h), isas = "portable")]
        pub fn inferred(n: Row<i32>, u: Row<u8>, o: Option<Row<i64>>, flag: bool)
            -> (Row<u8>, Row<i32>, Row, Row<u8>, Row, Row, Row, Row<i64>)
        {
            fn or_one(given: Option<i64>) -> f32 {
                (if let Some(value) = given { value } else { 1 } << 40) as f32
            }
            fn doubled<T: Copy + std::ops::Add<Output = T>>(value: T) -> T {
                value + value
            }
            const TOP: i32 = (1 << 31) >> 31;
            let (shifted, chosen) = ((255 << u) >> u, if n > 4 { 200 } else { 100 });
            let later = 1;
            let early = (later << n) as f32;
            let either = if flag { o.unwrap_or(3) } else { 1 };
            (
                shifted,
                ((1 << 31) >> n) + TOP + (n & (1 << 31)),
                (1 << n) as f32 + cast::<f32>((1 << n) > 0),
                (chosen + chosen) / 2 + (u & !15),
                (either << n) as f32 + (o.unwrap_or(1) << n) as f32,
                or_one(None) + or_one(Some(2)) + select::<i64>(n > 4, 5_000_000_000, 0) as f32,
                early + doubled::<u8>(200) as f32 + cast::<f32>(o.is_some() && 9 / o.unwrap_or(0) > 1),
                later + n as i64 + (1 << 31) as i64 + 5_000_000_000 as i64 + (1e11 - 0.5) as i64,
            )
        }
    }

    #[test]
    fn take_their_types_from_anywhere_in_the_body() -> super::Result<()> {
        use super::View;
        let (n, u, o) = ([0, 1, 4, 31, 32, 40], [0u8, 1, 4, 7, 8, 255], [5i64, -1, 2, 7, 1 << 40, 9]);
        for (flag, is_given) in [(false, false), (false, true), (true, false), (true, true)] {
            let optional = is_given.then_some(View::new(&o, [6])?);
            let (a, b, c, d, e, f, g, h) = inferred(View::new(&n, [6])?, View::new(&u, [6])?, optional, flag)?;
            for at in 0..6 {
                let floats = [&c, &e, &f, &g].map(|it| it.as_slice::<f32>().unwrap()[at]);
                let (a, b, d, h) = (a.as_slice()?[at], b.as_slice()?[at], d.as_slice()?[at], h.as_slice()?[at]);
                let ours = (a, b, floats[0], d, floats[1], floats[2], floats[3], h);
                assert_eq!(ours, plain::inferred(n[at], u[at], is_given.then_some(o[at]), flag), "{flag} {is_given}");
            }
        }
        Ok(())
    }
}

mod constants {
    twice! {
        #[gearsmith::kernel(inputs(x = [1]), outputs(a, b, c, d), isas = "portable")]
        pub fn folded(x: Row) -> (Row, Row, Row, Row) {
            use std::f32::consts::{self, PI};
            const NEAR_ONE: f32 = 0.999_999_9;
            const ROUNDS: f32 = 12_582_912.0;
            fn abs(x: Row) -> Row {
                gearsmith::lang::abs(x) + 100.0
            }
            (x / (1.0 - NEAR_ONE), x * ((2.7 + ROUNDS) - ROUNDS), x * (PI + consts::E), abs(x) + { use gearsmith::lang::abs; abs(x) })
        }
    }

    #[test]
    fn round_at_each_step_and_are_found_by_their_paths() -> super::Result<()> {
        let (a, b, c, d) = folded(super::View::new(&[-1.0f32], [1])?)?;
        let expected: [f32; 4] = plain::folded(-1.0).into();
        assert_eq!([a, b, c, d].map(|it| it.as_slice::<f32>().unwrap()[0]), expected);
        Ok(())
    }
}

/// Only the element at the place `at` takes a branch, and `way` says which.
#[gearsmith::kernel(inputs(b = [1, 4], divisor = [1, 4]))]
fn branch(b: Row<i32>, divisor: Option<Row<i32>>, at: i64, way: i32) -> Row<i32> {
    let (is_taken, divisor) = (index() == at, divisor.unwrap_or(0));
    if is_taken && way == 0 {
        gather(12 / b, index() + 1)
    } else if is_taken && way == 1 {
        let quotient = 12 / b;
        sum(quotient as f32) as i32
    } else if is_taken && way == 2 {
        cumsum(if b != 0 { 12 / b } else { 0 })
    } else if way == 3 {
        if is_taken {
            1
        } else if index() == at {
            sum((12 / b) as f32) as i32
        } else {
            2
        }
    } else if divisor != 0 {
        12 / divisor
    } else {
        -1
    }
}

#[test]
fn a_branch_fails_exactly_where_it_is_taken() -> Result<()> {
    let b = View::new(&[1, 0, 2, 3], [1, 4])?;
    for session in sessions(1) {
        for (at, way, expected) in [
            (1i64, 0, Some([-1, 6, -1, -1])),
            (0, 0, None),
            (3, 0, None),
            (0, 1, None),
            (9, 1, Some([-1; 4])),
            (2, 2, Some([-1, -1, 18, -1])),
            (0, 3, Some([1, 2, 2, 2])),
        ] {
            let outputs = branch::plan(&session, b.spec(), None, at, way)?.call([Some(b), None]);
            let values = outputs.ok().map(|outputs| outputs[0].as_slice::<i32>().unwrap().to_vec());
            assert_eq!(values, expected.map(Vec::from), "way {way} at {at}");
        }
    }
    Ok(())
}
