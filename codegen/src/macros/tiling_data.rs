//! `#[tiling_data]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Fields, ItemStruct};

/// The struct in Ascend's layout, with its conversions to and from bytes.
pub fn tiling_data(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(&arguments, item.clone()).unwrap_or_else(|error| {
        let error = error.to_compile_error();
        quote!(#error #item)
    })
}

fn expand(arguments: &TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[tiling_data]` takes no arguments"));
    }
    let item: ItemStruct =
        syn::parse2(item).map_err(|error| Error::new(error.span(), "`#[tiling_data]` goes on a struct"))?;
    let Fields::Named(fields) = &item.fields else {
        return Err(Error::new_spanned(&item.ident, "a tiling struct has named fields"));
    };
    if !item.generics.params.is_empty() {
        return Err(Error::new_spanned(&item.generics, "a tiling struct has one layout, so it cannot be generic"));
    }
    if let Some(repr) = item.attrs.iter().find(|attribute| attribute.path().is_ident("repr")) {
        return Err(Error::new_spanned(repr, "`#[tiling_data]` sets the layout itself\nhelp: remove this `repr`"));
    }

    let name = &item.ident;
    let (writes, reads): (Vec<_>, Vec<_>) = fields
        .named
        .iter()
        .map(|syn::Field { ident, ty, .. }| {
            let (field, offset) = (
                quote_spanned!(ty.span()=> <#ty as ::gearsmith::TilingField>),
                quote!(::core::mem::offset_of!(Self, #ident)),
            );
            (
                quote!(#field::write(&self.#ident, &mut bytes[#offset..]);),
                quote!(#ident: #field::read(&bytes[#offset..])),
            )
        })
        .unzip();
    let rows_per_tile =
        fields.named.iter().find(|field| field.ident.as_ref().is_some_and(|name| name == "rows_per_tile")).map(|_| {
            quote! {
                impl ::gearsmith::__private::RowsPerTile for #name {
                    #[inline(always)]
                    #[allow(clippy::unnecessary_cast, clippy::cast_possible_truncation)]
                    fn rows_per_tile(&self) -> usize { self.rows_per_tile as usize }
                    fn bytes(&self) -> ::std::vec::Vec<u8> { ::gearsmith::TilingData::to_bytes(self) }
                }
            }
        });
    // With every such struct aligned to 8, C's rules give Ascend's: nested ones start on 8, and sizes round up to 8.
    Ok(quote! {
        #[repr(C, align(8))]
        #item

        impl ::gearsmith::TilingField for #name {
            fn write(&self, bytes: &mut [u8]) { #(#writes)* }
            fn read(bytes: &[u8]) -> Self { Self { #(#reads),* } }
        }

        impl ::gearsmith::TilingData for #name {}
        #rows_per_tile
    })
}
