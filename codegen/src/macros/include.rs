//! `include_spec!("specs/demo.toml")`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use crate::Backend;
use crate::compile;
use crate::decode::decode;
use crate::diagnostics::Diagnostics;
use crate::frontend::spec::{Compilation, Target};
use crate::source::{Source, module_in};

/// The spec's module. The path is relative to the crate's manifest.
pub fn include_spec(input: TokenStream) -> TokenStream {
    crate::frontend::kernel::enter_a_macro();
    let literal: syn::LitStr = match syn::parse2(input) {
        Ok(literal) => literal,
        Err(error) => {
            return syn::Error::new(error.span(), "expected the path of a spec, as a string").to_compile_error();
        }
    };
    let mut files = Files { root: env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default().into(), read: Vec::new() };
    // The compiler's tokens know nothing of the files that are parsed here, so messages could not point into them.
    proc_macro2::fallback::force();
    let generated = files.generate(Path::new(&literal.value()));
    proc_macro2::fallback::unforce();

    let code = match generated {
        Ok((code, warnings)) if warnings.is_empty() => code.parse().expect("generated code is valid Rust"),
        // A macro has no way to warn on stable Rust but to use something deprecated.
        Ok((code, warnings)) => {
            let (code, note): (TokenStream, _) =
                (code.parse().expect("generated code is valid Rust"), format!("\n{warnings}"));
            let usage = quote_spanned!(literal.span()=> spec_warnings);
            quote!(#code const _: () = { #[deprecated(note = #note)] const fn spec_warnings() {} #usage() };)
        }
        Err(errors) => {
            let text = errors.to_string();
            syn::Error::new(literal.span(), text.strip_prefix("error: ").unwrap_or(&text)).to_compile_error()
        }
    };
    // Only `include_bytes!` tells the compiler to expand again when a file changes, and `option_env!` for a variable.
    let read = files.read.iter().filter_map(|path| path.to_str());
    let variable = crate::bank::VARIABLE;
    quote!(#code const _: Option<&str> = option_env!(#variable); #(const _: &[u8] = include_bytes!(#read);)*)
}

/// The files that a spec in this folder names.
struct Beside<'a>(&'a mut Files, &'a Path);

impl crate::source::Files for Beside<'_> {
    fn text(&mut self, path: &str) -> Result<Arc<Source>, String> {
        self.0.read(&self.1.join(path)).map_err(Diagnostics::into_cause)
    }

    fn has(&self, path: &str) -> bool {
        self.0.root.join(self.1).join(path).exists()
    }

    fn module(&self, path: &str) -> Option<String> {
        module_in(&self.0.root, &self.0.root.join(self.1).join(path))
    }
}

impl crate::frontend::spec::SpecFiles for Beside<'_> {}

struct Files {
    root: PathBuf,
    read: Vec<PathBuf>,
}

impl Files {
    fn generate(&mut self, spec: &Path) -> Result<(String, Diagnostics), Diagnostics> {
        let source = self.read(spec)?;
        let (folder, stem) = (spec.parent().unwrap_or(spec), spec.file_stem().unwrap_or_default().to_string_lossy());
        let (arguments, bank_folder) = (Default::default(), crate::bank::folder_from_environment());
        let compilation = Compilation {
            bank_folder: bank_folder.as_deref(),
            ..Compilation::new(Target::Spec(&source), &stem, &arguments)
        };
        let library = compile(&compilation, &[], &[Backend::Cpu], &mut Beside(self, folder))?;
        Ok((library.rust_inline(), library.warnings().clone()))
    }

    fn read(&mut self, path: &Path) -> Result<Arc<Source>, Diagnostics> {
        let (name, full) = (path.display().to_string(), self.root.join(path));
        let bytes = fs::read(&full)
            .map_err(|error| Diagnostics::of(format!("cannot read `{name}`, relative to Cargo.toml: {error}")))?;
        self.read.push(full);
        decode(&name, &bytes)
    }
}
