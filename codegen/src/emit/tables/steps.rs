//! The steps of a variant, and the tilings and wirings that they point at.

use gearsmith_core::Tiling;
use proc_macro2::{Literal, TokenStream};
use quote::quote;

use super::constant;
use crate::emit::kernels::cuda_kernel_name;
use crate::emit::literals::{number, option, plain, variant};
use crate::lower::{Named, Pool, Runner, Step, Wire, Wiring};
use crate::names::{ident, type_ident};

/// An item for each tiling, blocking and wiring.
pub(super) fn shared(pool: &Pool) -> impl Iterator<Item = TokenStream> {
    let on_gpu =
        pool.cuda_tilings.all().iter().map(|it| tiling(&it.name, "ON_GPU", "GpuTiling", None, &it.item.fields()));
    let blockings = pool.blockings.all().iter().map(|Named { name, item }| {
        let path = variant("Path", item.path);
        tiling(name, "BLOCKING", "Blocking", Some(quote!(path: #path,)), &item.fields())
    });
    let (tilings, wirings) = (pool.tilings.all().iter().map(tiling_type), pool.wirings.all().iter().map(wiring));
    tilings.chain(on_gpu).chain(blockings).chain(wirings)
}

fn tiling_type(Named { name, item }: &Named<Tiling>) -> TokenStream {
    let constants = item.fields().map(|(field, value)| {
        let ty = ident(if matches!(field, "batch" | "threads") { "u32" } else { "u64" });
        let (field, value) = (ident(&field.to_ascii_uppercase()), Literal::u64_unsuffixed(value));
        quote!(const #field: #ty = #value;)
    });
    let name = type_ident(name);
    quote!(pub struct #name; impl RowTiling for #name { #(#constants)* })
}

fn tiling(name: &str, suffix: &str, ty: &str, first: Option<TokenStream>, fields: &[(&str, u64)]) -> TokenStream {
    let (name, ty) = (constant(name, suffix), ident(ty));
    let (fields, values): (Vec<_>, Vec<_>) =
        fields.iter().map(|&(field, value)| (ident(field), Literal::u64_unsuffixed(value))).unzip();
    quote!(const #name: #ty = #ty { #first #(#fields: #values),* };)
}

pub(super) fn step(pool: &Pool, step: &Step) -> TokenStream {
    let kernel = |&index: &usize| {
        let symbol = ident(&pool.kernels[index].name);
        quote!(&#symbol::KERNEL)
    };
    let wiring = |index: usize| constant(&pool.wirings[index].name, "WIRING");
    let of_gear = |blocking: &Option<usize>| {
        option(blocking.map(|index| constant(&pool.blockings[index].name, "BLOCKING")).map(|name| quote!(&#name)))
    };
    match step {
        Step::Exact { wiring: wired, kernel: only, tiling } => {
            let (wiring, kernel, tiling) = (wiring(*wired), kernel(only), type_ident(&pool.tilings[*tiling].name));
            quote!(Step::Exact(&#wiring, #kernel, &#tiling::TILING))
        }
        Step::Open { wiring: wired, kernels } => {
            let (wiring, kernels) = (wiring(*wired), kernels.iter().map(kernel));
            quote!(Step::Open(&#wiring, &[#(#kernels),*]))
        }
        Step::Contract { runner: own, blocking, maps } => {
            let (runner, blocking, maps) = (runner(pool, own), of_gear(blocking), number(*maps));
            quote!(Step::Contract(#runner, #blocking, #maps))
        }
        Step::AllReduce { runner: own, blocking } => {
            let (runner, blocking) = (runner(pool, own), of_gear(blocking));
            quote!(Step::AllReduce(#runner, #blocking))
        }
        Step::OnGpu(_, fusion) => {
            let fusion = variant("GpuFusion", fusion);
            quote!(Step::OnGpu(&super::device_code::CODE, #fusion))
        }
        Step::OnHost { kernel: only } => {
            let kernel = kernel(only);
            quote!(Step::OnHost(&super::device_code::CODE, #kernel))
        }
        Step::Move => quote!(Step::Move(&MOVER)),
        Step::Tile { kernel: only } => {
            let kernel = kernel(only);
            quote!(Step::Tile(#kernel))
        }
        Step::Cuda { wiring: wired, kernels, tiling } => {
            let kernels = kernels.iter().map(|&index| cuda_kernel_name(&pool.cuda_kernels[index].name));
            let tiling = tiling.map(|index| constant(&pool.cuda_tilings[index].name, "ON_GPU"));
            let (wiring, tiling) = (wiring(*wired), option(tiling.map(|name| quote!(&#name))));
            quote!(Step::Cuda(&#wiring, &[#(&#kernels),*], #tiling))
        }
    }
}

fn runner(pool: &Pool, Runner { loops, half, integers, score }: &Runner) -> TokenStream {
    let stored =
        integers.map(|(bits, is_sparse)| format!("{}{}", if is_sparse { "sparse" } else { "int" }, bits.count()));
    let names = [half.map(|dtype| dtype.to_string()), stored];
    let [half, integers] = names.map(|name| option(name.map(|name| constant(&name, "KERNELS")).map(|it| quote!(&#it))));
    let loops = ident(loops);
    let score = option(score.map(|[score, kernel]| {
        let (kernel, operands) =
            (ident(&pool.kernels[kernel].name), pool.scores[score].item.operands.iter().copied().map(number));
        quote!(&Score { kernel: &#kernel::KERNEL, operands: &[#(#operands),*] })
    }));
    quote!(&Runner { loops: &#loops, half: #half, integers: #integers, score: #score })
}

fn wiring(Named { name, item: Wiring { wires, folds, profile } }: &Named<Wiring>) -> TokenStream {
    let wires = wires.iter().map(|&Wire { value, role, part, access }| {
        let (value, role, part, access) =
            (number(value.0), variant("Role", role), number(part.into()), variant("Access", access));
        quote!(Wire::new(#value, #role, #part, #access))
    });
    let folds =
        folds.iter().map(|pass| pass.iter().map(|fold| variant("Fold", fold))).map(|pass| quote!(&[#(#pass),*]));
    let (name, profile) = (constant(name, "WIRING"), plain(profile));
    quote!(static #name: Wiring = Wiring { operands: &[#(#wires),*], folds: &[#(#folds),*], profile: #profile };)
}
