//! Compiles the test specs. Each standard operator that they leave out gets a plain entry, so that a new one is tested
//! unasked.

#[path = "../cuda/build_spec.rs"]
mod build_spec;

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

    let plain = PathBuf::from(env::var("OUT_DIR")?).join("plain.toml");
    build_spec::write(&plain, format!("options.cuda_arch = 'sm_90'\n{}", entries.concat()))?;
    build_spec::build(&["../specs/maps.toml".into(), "../specs/rows.toml".into(), plain])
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
