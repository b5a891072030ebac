//! The two sides of the C interface, from one list of parameters: the header, and the Rust that exports its symbols.

use gearsmith_templates::{AclHeader, AclnnHeader, CEntry, CHeader, CMakeConfig, CParameter, PkgConfig};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::{aclnn, stems};
use crate::diagnostics::Diagnostics;
use crate::emit::Item;
use crate::ir::{Argument, Entry, Literal, Value};
use crate::library::Library;

pub(crate) struct CInterface {
    /// With the files for build systems, by path in the output folder.
    pub headers: Vec<(String, String)>,
    /// Rust for the end of the crate's root.
    pub exports: String,
}

/// An entry's parameters, in CANN's order.
struct Signature<'a> {
    entry: &'a Entry,
    symbol: String,
    inputs: Vec<Parameter>,
    attributes: Vec<Parameter>,
    outputs: Vec<Parameter>,
}

struct Parameter {
    /// With a prefix, which keeps it apart from keywords and macros.
    identifier: String,
    c_type: &'static str,
    rust_type: TokenStream,
    note: String,
}

impl CInterface {
    pub fn new(library: &Library, with_aclnn: bool) -> Result<Self, Diagnostics> {
        check_names(library)?;
        let name = library.name();
        let symbols = stems(library.entries().map(|entry| &*entry.name.value));
        let signature = |(entry, stem)| Signature::new(entry, format!("{name}_{stem}"));
        let signatures: Vec<_> = library.entries().zip(symbols).map(signature).collect();
        let has_states = library.entries().any(|entry| !entry.state.is_empty());

        let entries = signatures.iter().map(Signature::declaration).collect();
        let header = CHeader { name: name.into(), entries, has_states };
        let mut headers = vec![
            (format!("{name}.h"), header.to_string()),
            (format!("{name}Config.cmake"), CMakeConfig { name: name.into() }.to_string()),
            (format!("{name}.pc"), PkgConfig { name: name.into() }.to_string()),
        ];
        let planned = signatures.iter().enumerate().filter(|(_, each)| each.entry.state.is_empty());
        let mut items: Vec<_> = planned.map(|(index, each)| each.exports(index)).collect();
        if with_aclnn {
            items.push(aclnn::exports(library)?);
            headers.push(("acl/acl.h".into(), AclHeader {}.to_string()));
            headers.push(("aclnnop/aclnn_geglu.h".into(), AclnnHeader {}.to_string()));
        }
        let required = library.entries().flat_map(|entry| {
            let (name, unset) = (&entry.name.value, entry.arguments.iter().filter(|it| it.value.is_none()));
            unset.map(move |Argument { name: attribute, .. }| quote!((#name, #attribute)))
        });
        let prefix = format!("{name}_");
        items.extend(has_states.then(|| quote!(::gearsmith::export_states!(#prefix, LIBRARY);)));
        // The block keeps these items apart from the entries' names.
        let exports = Item::Tokens(quote! {
            const _: () = {
                use ::gearsmith::__private::capi;
                static LIBRARY: capi::Library = capi::Library::new(crate::ENTRIES, &[#(#required),*]);
                ::gearsmith::export_library!(#prefix, LIBRARY);
                #(#items)*
            };
        });
        Ok(Self { headers, exports: exports.text() })
    }
}

fn check_names(library: &Library) -> Result<(), Diagnostics> {
    let mut diagnostics = Diagnostics::default();
    for entry in library.entries() {
        let values = entry.graph.values[..entry.graph.inputs + entry.graph.outputs].iter().map(|value| &value.name);
        for name in values.chain([&entry.name.value]).filter(|name| name.contains('\0')) {
            diagnostics.error(&entry.name.place, format!("the name {name:?} has a NUL, which would end it in C"));
        }
    }
    if diagnostics.has_errors() { Err(diagnostics) } else { Ok(()) }
}

impl<'a> Signature<'a> {
    fn new(entry: &'a Entry, symbol: String) -> Self {
        let tensors = |prefix: &str, values: &[&Value]| {
            let tensor = |(value, stem): (&&Value, String)| Parameter {
                identifier: format!("{prefix}_{stem}"),
                c_type: "const GearsmithTensor *",
                rust_type: quote!(*const capi::CTensor),
                note: value.describe() + if value.optional { ", or NULL" } else { "" },
            };
            values.iter().zip(stems(values.iter().map(|value| &*value.name))).map(tensor).collect()
        };
        let attribute = |(argument, stem): (&Argument, String)| {
            let (c_type, rust_type, values) = match Literal::example(argument.kind) {
                Literal::Float(_) => ("float ", quote!(f32), ""),
                Literal::Bool(_) => ("bool ", quote!(bool), ""),
                Literal::Approximate { .. } => ("int64_t ", quote!(i64), ": GEARSMITH_ERF or GEARSMITH_TANH"),
                Literal::Int(_) | Literal::DType(_) => ("int64_t ", quote!(i64), ""),
            };
            Parameter { identifier: format!("attr_{stem}"), c_type, rust_type, note: argument.name.clone() + values }
        };
        let attributes = entry.arguments.iter().zip(stems(entry.arguments.iter().map(|argument| &*argument.name)));
        Self {
            entry,
            symbol,
            inputs: tensors("in", &entry.signature()[0]),
            attributes: attributes.map(attribute).collect(),
            outputs: tensors("out", &entry.signature()[1]),
        }
    }

    fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.inputs.iter().chain(&self.attributes).chain(&self.outputs)
    }

    fn declaration(&self) -> CEntry {
        let entry = self.entry;
        let dtypes: Vec<&str> = entry.dtypes.iter().map(|dtype| dtype.name()).collect();
        let gears = match (entry.geared.is_empty(), entry.has_fallback()) {
            (true, _) => String::new(),
            (false, true) => format!(" Gears: {}; other shapes take the fallback.", entry.gears.len()),
            (false, false) => format!(" Gears: {}; other shapes give GEARSMITH_NO_GEAR.", entry.gears.len()),
        };
        let parameter = |parameter: &Parameter| CParameter {
            declaration: format!("{}{}", parameter.c_type, parameter.identifier),
            note: parameter.note.clone(),
        };
        CEntry {
            name: entry.name.value.clone(),
            symbol: self.symbol.clone(),
            has_state: !entry.state.is_empty(),
            note: format!("In {}.{gears}", dtypes.join(" or ")),
            parameters: self.parameters().map(parameter).collect(),
        }
    }

    fn exports(&self, index: usize) -> TokenStream {
        let ident = |parameter: &Parameter| format_ident!("{}", parameter.identifier);
        let (names, types) = (self.parameters().map(ident), self.parameters().map(|each| &each.rust_type));
        let [inputs, attributes, outputs] =
            [&self.inputs, &self.attributes, &self.outputs].map(|list| list.iter().map(ident));
        let [plan, run] = ["GetWorkspaceSize", "Run"].map(|phase| format_ident!("{}_{phase}", self.symbol));
        quote! {
            #[unsafe(no_mangle)]
            unsafe extern "C" fn #plan(
                session: capi::Handle, #(#names: #types,)* size: *mut u64, executor: *mut capi::Handle,
            ) -> i32 {
                let operands: [&[_]; 2] = [&[#(#inputs),*], &[#(#outputs),*]];
                capi::guard(|| unsafe {
                    LIBRARY.plan_entry(#index, session, operands, &[#(#attributes.into()),*], size, executor)
                })
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn #run(workspace: *mut u8, size: u64, executor: capi::Handle, stream: capi::Handle) -> i32 {
                capi::guard(|| unsafe { LIBRARY.run_entry(#index, workspace, size, executor, stream) })
            }
        }
    }
}
