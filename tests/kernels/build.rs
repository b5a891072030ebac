//! Gives each standard operator that the test specs leave out a plain entry, so that a new one is tested unasked.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use syn::{FnArg, Item, ItemFn, Pat, Type};

fn main() -> Result<(), Box<dyn Error>> {
    const KERNELS: &str = "../../codegen/kernels";
    println!("cargo::rerun-if-changed={KERNELS}\ncargo::rerun-if-changed=../specs");
    let written = fs::read_to_string("../specs/maps.toml")? + &fs::read_to_string("../specs/rows.toml")?;
    let is_tested = |kind: &str| {
        let name = kind.trim_start_matches("reduce_");
        written.contains(&format!("\n[op.{name}]")) || written.contains(&format!("\n{name} = {{"))
    };

    let mut entries = Vec::new();
    for file in fs::read_dir(KERNELS)? {
        for item in syn::parse_file(&fs::read_to_string(file?.path())?)?.items {
            let Item::Fn(function) = item else { continue };
            let is_operator = function.attrs.iter().any(|attribute| attribute.path().is_ident("kernel"));
            entries.extend((is_operator && !is_tested(&function.sig.ident.to_string())).then(|| entry(&function)));
        }
    }
    entries.sort();

    let (spec, text) = (PathBuf::from(env::var("OUT_DIR")?).join("plain.toml"), entries.concat());
    // Cargo watches the spec, so a needless write would run this script again.
    if fs::read_to_string(&spec).ok().as_ref() != Some(&text) {
        fs::write(&spec, text)?;
    }
    Ok(gearsmith_codegen::Builder::new(spec).build_script()?)
}

fn entry(function: &ItemFn) -> String {
    let row = |parameter: &FnArg| {
        let FnArg::Typed(typed) = parameter else { return None };
        let (Pat::Ident(name), Type::Path(ty)) = (&*typed.pat, &*typed.ty) else { return None };
        ty.path.is_ident("Row").then(|| format!("{} = ['width']", name.ident))
    };
    let (kind, inputs) =
        (&function.sig.ident, function.sig.inputs.iter().filter_map(row).collect::<Vec<_>>().join(", "));
    format!("[op.{kind}]\nkind = '{kind}'\ninputs = {{ {inputs} }}\nbounds.width = '0~65536'\n\n")
}
