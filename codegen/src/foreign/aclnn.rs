//! Picks the entries that serve `aclnnGeGlu`.

use proc_macro2::TokenStream;
use quote::quote;

use crate::diagnostics::Diagnostics;
use crate::ir::{Entry, Literal, Setting};
use crate::library::Library;

pub(super) fn exports(library: &Library) -> Result<TokenStream, Diagnostics> {
    let gates: Vec<_> = library.entries().enumerate().filter_map(gate).collect();
    if gates.is_empty() {
        return Err(Diagnostics::of("no entry of the spec can serve `aclnnGeGlu`")
            .help("add an `[op.*]` with `kind = \"geglu\"` and `outputs = [\"out\", \"gelu\"]`")
            .help("or name no spec, to build the bundled one"));
    }
    Ok(quote! {
        static ACL: capi::Acl = capi::Acl::new(&LIBRARY, &[#(#gates),*]);
        ::gearsmith::export_acl!(ACL);
    })
}

/// The entry with the attributes that the spec has fixed, if it is a GeGLU with both outputs.
fn gate((index, entry): (usize, &Entry)) -> Option<TokenStream> {
    let [node] = &entry.graph.nodes[..] else { return None };
    let kernel = node.op.kernel()?;
    let names = || entry.graph.values.iter().map(|value| &*value.name);
    let has_operands = names().eq(["x", "out", "gelu"]) || names().eq(["x", "gelu", "out"]);
    let has_attributes =
        kernel.operator.attributes.iter().map(|each| &*each.name.value).eq(["dim", "approximate", "activate_left"]);
    if node.kind != "geglu" || !has_operands || !has_attributes {
        return None;
    }
    let fixed = kernel.settings.iter().map(|setting| {
        let value = match *setting {
            Setting::Argument(_) => return quote!(None),
            Setting::Fixed(Literal::Int(dim)) => dim,
            Setting::Fixed(Literal::Approximate { erf }) => i64::from(!erf),
            Setting::Fixed(switch) => switch.bit().into(),
        };
        quote!(Some(#value))
    });
    Some(quote!(capi::Gate { entry: #index, fixed: [#(#fixed),*] }))
}
