//! Compares the C headers with the list in `api`, and with what the library exports.

use std::collections::BTreeSet;

use object::{Object, ObjectSymbol};

use crate::Folder;

const HEADERS: [&str; 3] = ["lib/geglu.h", "lib/acl/acl.h", "lib/aclnnop/aclnn_geglu.h"];

/// The lines of a header, without comments.
fn declarations(header: &str) -> String {
    let code: String = header.split("*/").map(|part| part.split_once("/*").map_or(part, |(code, _)| code)).collect();
    code.lines().map(str::trim_end).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn the_headers_are_those_on_record() {
    let folder = Folder::with_libraries();
    let listed = HEADERS.map(|name| format!("// {name}\n{}", declarations(&folder.read(name)))).join("\n");
    let api = concat!(env!("CARGO_MANIFEST_DIR"), "/../../api");
    insta::with_settings!({ snapshot_path => api, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("c", listed);
    });
}

#[test]
fn a_library_exports_what_its_headers_declare_and_nothing_else() {
    if cfg!(not(target_os = "linux")) {
        return super::skip("the list of exports: it is read from ELF");
    }
    let folder = Folder::with_libraries();
    let code = HEADERS.map(|name| declarations(&folder.read(name))).concat();
    let code = code.replace("gearsmith_image_settings(", "the inline function").replace("(*GearsmithAllocate)(", "");
    let before_parentheses = code.split_inclusive('(').filter_map(|part| part.strip_suffix('('));
    let declared: BTreeSet<&str> = before_parentheses.filter_map(|part| part.rsplit([' ', '*']).next()).collect();

    let bytes = std::fs::read(folder.path("lib/libgeglu.so")).unwrap();
    let library = object::File::parse(&*bytes).unwrap();
    let defined = library.dynamic_symbols().filter(ObjectSymbol::is_definition);
    let exported: BTreeSet<&str> = defined.map(|symbol| symbol.name().unwrap()).collect();
    assert_eq!(exported, declared);
}
