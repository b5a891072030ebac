//! Adapters from the runtime to a user's tile function and tiling function.

use gearsmith_core::DType;
use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::Item;
use super::literals::number;
use crate::ir::operator::{Argument, Form, Generic, TileForm};
use crate::lower::{Pool, Tiler};
use crate::names::{ident, type_ident};

pub(super) fn function_name(pool: &Pool, index: usize) -> Ident {
    type_ident(&format!("{}_tile_fn", pool.tile_functions[index].name))
}

pub(super) fn tiler_name(pool: &Pool, index: usize) -> Ident {
    type_ident(&format!("{}_tiler", pool.tilers[index].name))
}

pub(super) fn element(dtype: DType) -> TokenStream {
    let name = ident(dtype.name());
    if matches!(dtype, DType::F16 | DType::BF16) {
        quote!(::gearsmith::#name)
    } else {
        quote!(::core::primitive::#name)
    }
}

/// The form, and the path of the module in which `#[kernel]` put the user's items.
fn form(pool: &Pool, function: usize) -> (&TileForm, TokenStream) {
    let Form::Tile(tile) = &pool.tile_functions[function].item.form else {
        unreachable!("only the tile form is listed")
    };
    let segment = |name: &String| {
        let own = (name != "crate").then(|| ident(name));
        own.map_or(quote!(crate), |name| quote!(::#name))
    };
    let path = tile.module.as_ref().map(|path| path.iter().map(segment));
    (tile, path.map_or(quote!(super), |path| quote!(#(#path)*)))
}

pub(super) fn function(pool: &Pool, index: usize) -> Item {
    let ((tile, module), name) = (form(pool, index), function_name(pool, index));
    let operator = &pool.tile_functions[index].item;
    let dtypes: Vec<_> = operator
        .inputs
        .iter()
        .map(|input| input.dtype)
        .chain(operator.outputs.iter().map(|output| output.dtype))
        .collect();
    // Each slice has its type spelled out. If it were inferred, an alias such as `type f16 = f32` would misread memory.
    let argument = |argument: &Argument, generic: &Option<TokenStream>| {
        let slice = |method: TokenStream, index: usize| {
            let (ty, is_optional) = (
                dtypes[index].map(element).or(generic.clone()),
                operator.inputs.get(index).is_some_and(|it| it.optional),
            );
            let starts_as =
                tile.in_place.iter().find(|pair| operator.inputs.len() + pair.1 == index).map(|pair| number(pair.0));
            match (number(index), starts_as) {
                (index, Some(input)) => quote!(operands.updated::<#ty>(#index, #input)),
                (index, _) if is_optional => {
                    quote!(if operands.has(#index) { Some(operands.#method::<#ty>(#index)) } else { None })
                }
                (index, _) => quote!(operands.#method::<#ty>(#index)),
            }
        };
        let attribute = |method: TokenStream, index: TokenStream| quote!(operands.#method(#index));
        match *argument {
            Argument::Rows(index) => slice(quote!(rows), index),
            Argument::Whole(index) => slice(quote!(whole), index),
            Argument::Output(index) => slice(quote!(output), index),
            Argument::Scalar(index) => attribute(quote!(scalar), number(index)),
            Argument::Size(index) => attribute(quote!(size), number(index)),
        }
    };
    let body = |generic: Option<TokenStream>| {
        let arguments = tile.arguments.iter().map(|each| argument(each, &generic));
        let generics =
            tile.generics.iter().map(|kind| if *kind == Generic::DType { generic.clone() } else { Some(quote!(S)) });
        let plain = (!tile.generics.contains(&Generic::InstructionSet)).then(|| quote!(.without_vectors()));
        quote! {
            #[inline(always)]
            unsafe fn run<S: InstructionSet>(tile: Tile<'_, #module::__Tiling, S>, operands: &Operands<'_>) {
                unsafe { #module::__tile::<#(#generics),*>(tile #plain, #(#arguments),*) }
            }
        }
    };
    if !tile.is_generic() {
        let body = body(None);
        return Item::Tokens(quote!(struct #name; impl TileFunction<#module::__Tiling> for #name { #body }));
    }
    // An impl per dtype, since the bounds on the user's type parameter cannot be named here.
    let used = pool.kernels.all().iter().filter_map(|kernel| match kernel.item {
        crate::lower::Kernel::Tile { function, dtype, .. } if function == index => dtype,
        _ => None,
    });
    let impls = used.collect::<std::collections::BTreeSet<_>>().into_iter().map(element).map(|ty| {
        let body = body(Some(ty.clone()));
        quote!(impl TileFunction<#module::__Tiling> for #name<#ty> { #body })
    });
    Item::Tokens(quote!(struct #name<T>(PhantomData<T>); #(#impls)*))
}

pub(super) fn tiler(pool: &Pool, index: usize) -> Item {
    let Tiler { function, shapes, cores } = &pool.tilers[index].item;
    let ((_, module), name, cores) = (form(pool, *function), tiler_name(pool, index), number(*cores));
    let constant = shapes.as_ref().map_or(quote!(None), |shapes| {
        let shapes = shapes.iter().map(|shape| shape.iter().map(|&dim| number(dim))).map(|dims| quote!(&[#(#dims),*]));
        quote!(Some(&#module::__tiling(&[#(#shapes),*], &Hardware::CPU.with_cores(#cores))))
    });
    Item::Tokens(quote! {
        struct #name;
        impl Tiler for #name {
            type Data = #module::__Tiling;
            const TILING: Option<&'static Self::Data> = #constant;
            fn tiling(shapes: &[&[usize]], hardware: &Hardware) -> Self::Data { #module::__tiling(shapes, hardware) }
            #[inline(always)]
            fn rows_per_tile(tiling: &Self::Data) -> usize { #module::__sized(tiling).rows_per_tile() }
            fn bytes(tiling: &Self::Data) -> ::std::vec::Vec<u8> { #module::__sized(tiling).bytes() }
        }
    })
}
