//! The back ends for other languages: a C interface, with Python and aclnn over it, and Ascend's tiling structs.
//!
//! Each fills the context of a template. The C interface's logic is in the runtime, and a library only exports it.

mod aclnn;
mod c;
mod tile_structs;
mod tile_values;
mod tiling;

use gearsmith_templates::{PythonEntry, PythonModule};

pub(crate) use self::c::CInterface;
pub(crate) use self::tiling::tiling_header;
use crate::ir::{Entry, Value};
use crate::library::Library;
use crate::names::Names;

/// `shared` is the file of the shared library, and `weights` the one that it needs loaded.
pub(crate) fn python_module(library: &Library, shared: &str, weights: Option<String>) -> PythonModule {
    let names = |values: &[&Value]| values.iter().map(|value| value.name.clone()).collect();
    let entry = |entry: &Entry| PythonEntry {
        name: entry.name.value.clone(),
        inputs: names(&entry.signature()[0]),
        outputs: names(&entry.signature()[1]),
        depends_on_data: entry.depends_on_data(),
        attributes: entry.arguments.iter().map(|argument| argument.name.clone()).collect(),
    };
    PythonModule {
        name: library.name().into(),
        library: shared.into(),
        weights,
        entries: library.entries().map(entry).collect(),
    }
}

/// Lower-case ASCII words for each name, all different, that stay so in any letter case. They are meant to follow a
/// prefix, so they may be keywords or begin with a digit. A name that needs no change has the first claim on itself.
fn stems<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    // The letter in front spares a stem what a whole identifier would need.
    let stem = |scope: &mut Names, name: &str| {
        let stand_in = if name.contains(|c: char| c.is_ascii_alphanumeric()) { name } else { "n" };
        scope.symbol(&format!("n {stand_in}"))["n_".len()..].to_owned()
    };
    let mut order: Vec<(usize, &str)> = names.enumerate().collect();
    order.sort_by_cached_key(|&(_, name)| stem(&mut Names::default(), name) != name);
    let (mut scope, mut stems) = (Names::default(), vec![String::new(); order.len()]);
    for (index, name) in order {
        stems[index] = stem(&mut scope, name);
    }
    stems
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_that_would_meet_are_told_apart() {
        let names = ["a:b", "A-b", "a_b", "a_b_2", "int", "65", "门", "控"];
        assert_eq!(super::stems(names.into_iter()), ["a_b_3", "a_b_4", "a_b", "a_b_2", "int", "65", "n", "n_2"]);
    }
}
