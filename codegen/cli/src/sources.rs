//! The text of Gearsmith's crates. An installed command has no checkout, so it carries one.

use std::collections::BTreeMap;

use include_dir::Dir;

type Sources = BTreeMap<String, String>;

/// Each file, by its path in the repository.
pub fn embedded() -> Sources {
    let (codegen, codegen_src, kernels) = &gearsmith_codegen::SOURCES;
    let crates = [
        ("runtime", &gearsmith::__private::SOURCES),
        ("runtime/core", &gearsmith_core::SOURCES),
        ("codegen", &(*codegen, codegen_src.clone())),
        ("codegen/nvrtc", &gearsmith_nvrtc::SOURCES),
        ("templates", &gearsmith_templates::SOURCES),
    ];
    let macros = gearsmith_macros::__sources!();
    let mut sources: Sources = macros.map(|(path, text)| (format!("codegen/macros/{path}"), text.into())).into();
    for (folder, (manifest, src)) in crates {
        sources.insert(format!("{folder}/Cargo.toml"), manifest.to_string());
        add(&mut sources, &format!("{folder}/src"), src);
    }
    add(&mut sources, "codegen/kernels", kernels);
    sources
}

fn add(sources: &mut Sources, root: &str, dir: &Dir<'_>) {
    for file in dir.files() {
        sources.insert(format!("{root}/{}", file.path().display()), String::from_utf8_lossy(file.contents()).into());
    }
    dir.dirs().for_each(|dir| add(sources, root, dir));
}
