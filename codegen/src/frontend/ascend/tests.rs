//! What specs see of the notation. The `gears` command's tests cover the notations themselves.

use gearsmith_core::Dim;

use super::*;
use crate::diagnostics::Diagnostics;
use crate::ir::{Expr, Symbol};
use crate::options::{self, Fate};
use crate::source::{Place, Source, Text};

/// Reads values that stand in quotes in their source, as a spec's do.
fn read(fields: &[(&str, &str)], diagnostics: &mut Diagnostics) -> Option<Shapes> {
    let mut notation = Notation::default();
    for (key, value) in fields {
        let source = Source::new("spec.toml", format!("{key} = \"{value}\""));
        let place = source.place(key.len() + " = ".len()..source.text.len());
        notation.set(key, Text { value: value.to_string(), place });
    }
    notation.read(false, diagnostics)
}

fn shapes(fields: &[(&str, &str)]) -> Shapes {
    let mut diagnostics = Diagnostics::default();
    read(fields, &mut diagnostics).unwrap_or_else(|| panic!("{diagnostics}"))
}

fn names(shapes: &Shapes) -> Vec<&str> {
    shapes.symbols.iter().map(|symbol| symbol.name.as_str()).collect()
}

#[test]
fn each_dynamic_dim_is_a_symbol() {
    let shapes = shapes(&[("input_shape", "x:2,-1;y:-1"), ("dynamic_dims", "7,1;5,3")]);
    assert_eq!(names(&shapes), ["x[1]", "y[0]"]);
    assert_eq!(shapes.inputs[0].dims, [Expr::constant(2), Expr::symbol(0, "x[1]")]);
    assert_eq!(shapes.gears, [[7, 1], [5, 3]]);
    assert!(shapes.symbols.iter().all(|symbol| symbol.bounds == (0, usize::MAX)));
}

#[test]
fn batch_and_image_symbols_are_shared() {
    let batch = shapes(&[("input_shape", "x:-1,3;y:-1"), ("dynamic_batch_size", "1,2")]);
    assert_eq!(names(&batch), ["batch"]);
    assert_eq!(batch.inputs[1].dims, [Expr::symbol(0, "batch")]);
    let image = shapes(&[("input_shape", "x:1,3,-1,-1;y:1,1,-1,-1"), ("dynamic_image_size", "8,9;4,5")]);
    assert_eq!(names(&image), ["height", "width"]);
    assert_eq!(
        image.inputs[1].dims,
        [Expr::constant(1), Expr::constant(1), Expr::symbol(0, "height"), Expr::symbol(1, "width")]
    );
}

#[test]
fn a_static_shape_has_one_empty_gear_and_a_range_has_none() {
    assert_eq!(shapes(&[("input_shape", "x:2,3")]).gears, [[0; 0]]);
    let ranged = shapes(&[("input_shape", "2~9,3")]);
    assert!(ranged.gears.is_empty() && ranged.inputs[0].positional);
    assert_eq!(ranged.symbols, [Symbol { name: "0[0]".into(), bounds: (2, 9) }]);
}

#[test]
fn every_error_points_at_its_characters() {
    let mut diagnostics = Diagnostics::default();
    let fields = [("input_shape", "图：1，n; b:9~2"), ("dynamic_dims", "4;-7; 4"), ("input_format", "NCWH")];
    assert_eq!(read(&fields, &mut diagnostics), None);
    let marked = diagnostics.errors().map(|error| match &error.place {
        Place::Bytes(source, bytes) if !error.help.is_empty() => &source.text[bytes.clone()],
        _ => panic!("{error:?} lacks a place or a help line"),
    });
    assert_eq!(marked.collect::<Vec<_>>(), ["n", "9~2", "-7", "4", "NCWH"]);
}

#[test]
fn errors_reported_earlier_do_not_fail_a_read() {
    assert!(read(&[("input_shape", "x:1")], &mut Diagnostics::of("something else")).is_some());
}

#[test]
fn ranges() {
    for (text, range) in [("7", (7, Some(7))), (" ２ ～ 16", (2, Some(16))), ("1~-1", (1, None)), ("1~", (1, None))] {
        assert_eq!(parse_range(text), Ok(range));
    }
    let faults = [
        ("", "a number is missing here"),
        ("-1", "`-1` is negative, so it is not a size"),
        ("~4", "the range `~4` has no lower end"),
        ("9~2", "the range `9~2` runs backwards"),
        ("1~2~3", "`2~3` is not a whole number"),
        ("1~18446744073709551615", "`18446744073709551615` is too large for a size"),
    ];
    for (text, message) in faults {
        assert_eq!(parse_range(text), Err(message.into()));
    }
}

#[test]
fn the_option_table_has_the_keys_of_the_notation() {
    let keys = options::entries().filter(|entry| entry.fate == Fate::Shapes).map(|entry| entry.key());
    assert_eq!(keys.collect::<Vec<_>>(), Notation::KEYS);
}

/// Every one-character slip in a valid config gives gears or an error that can be shown.
#[test]
fn no_slip_panics() {
    let configs = [
        "[ascend_context]\ninput_shape=a:[-1,3,4,4];b:[-1]\ndynamic_dims=[1~3],[8];[1~3],[8]",
        "[acl_build_options]\ninput_shape=\"图:1,3,-1,-1;s:\" # 注\ndynamic_image_size=4,4;8,8",
        "input_shape=x:-1,2\ninput_shape_range=[1~8,2],[3]\nsplit_node_name=[[a],[b]]",
    ];
    for config in configs {
        for (at, old) in config.char_indices() {
            for new in ["", ";", ",", "：", "[", "】", "~", "-1", "0", "\"", "\n", "=", "\t", "9223372036854775807"] {
                let text = format!("{}{new}{}", &config[..at], &config[at + old.len_utf8()..]);
                let arguments = Arguments { config: Some(("a.ini".into(), text.into())), ..Arguments::default() };
                match list_gears(&arguments, &|_| Err("no such file".into())) {
                    Ok(listing) => assert!(listing.gears().flatten().count() + listing.ranges().count() > 0),
                    Err(diagnostics) => assert!(diagnostics.to_string().contains("error: ")),
                }
            }
        }
    }
}

#[test]
fn a_framework_implies_the_format_unless_that_is_written() {
    let mut notation = Notation::default();
    for (key, value, is_nhwc) in [("framework", "3", true), ("input_format", "NCHW", false)] {
        notation.set(key, Text { value: value.into(), place: Place::Nowhere });
        assert_eq!(notation.is_nhwc(&mut Diagnostics::default()), Some(is_nhwc));
    }
}
