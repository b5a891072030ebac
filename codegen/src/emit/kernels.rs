//! Declares each kernel: a formula or a tile function, with its dtype and its loops.

use gearsmith_core::Alignment;
use proc_macro2::Ident;
use quote::quote;

use super::literals::storage;
use super::{Item, Module, formula, tile};
use crate::lower::{Constants, CudaKernel, Kernel, Lowered, Named, Pool};
use crate::names::{ident, type_ident};

pub(super) fn module(lowered @ Lowered { pool, .. }: &Lowered) -> Module {
    let isas = lowered.isas().map(ident);
    let mut items = vec![Item::Tokens(quote!(
        use ::gearsmith::__private::*;
        use super::formulas::*;
        use super::tables;
        const ISAS: &[Isa] = &[#(Isa::#isas),*];
    ))];
    items.extend((0..pool.tile_functions.all().len()).map(|index| tile::function(pool, index)));
    items.extend((0..pool.tilers.all().len()).map(|index| tile::tiler(pool, index)));
    items.push(Item::Lines((0..pool.kernels.all().len()).map(|index| declaration(pool, index)).collect()));
    items.push(Item::Lines(pool.cuda_kernels.all().iter().map(cuda_declaration).collect()));
    Module { name: "kernels", docs: "Each kernel. One for the CPU is compiled once per instruction set.", items }
}

pub(super) fn cuda_kernel_name(symbol: &str) -> Ident {
    ident(&symbol.to_ascii_uppercase())
}

/// The driver adds the module `device_code`.
fn cuda_declaration(Named { name, item: CudaKernel { schedule, pack, .. } }: &Named<CudaKernel>) -> String {
    let arguments = format!("&super::device_code::CODE, c\"{name}\", GpuSchedule::{schedule:?}, {pack}");
    format!("pub static {}: CudaKernel =\n    CudaKernel::new({arguments});\n", cuda_kernel_name(name))
}

fn declaration(pool: &Pool, index: usize) -> String {
    let symbol = &pool.kernels[index].name;
    match pool.kernels[index].item {
        Kernel::Formula { formula, dtype, schedule, constants } => {
            let constants = match constants {
                Constants::Open => String::new(),
                Constants::Width(axis) => format!(", Width<{axis}>"),
                Constants::Exact(tiling, _) => format!(", Exact<tables::{}>", type_ident(&pool.tilings[tiling].name)),
            };
            let dtype = dtype.map_or(String::new(), |dtype| format!("<{}>", storage(dtype)));
            format!(
                "declare_kernel!({symbol}, {schedule:?}, {}{dtype}{constants});\n",
                formula::type_name(pool, formula)
            )
        }
        Kernel::Tile { function, dtype, tiler, alignment } => {
            let (tiler, function) = (tile::tiler_name(pool, tiler), tile::function_name(pool, function));
            let dtype =
                dtype.map_or(String::new(), |dtype| format!("<{}>", tile::element(dtype).to_string().replace(' ', "")));
            format!(
                "declare_tile_kernel!({symbol}, {tiler}, {function}{dtype}, aligned = {});\n",
                alignment == Alignment::Aligned
            )
        }
    }
}

/// All the generated code of one kernel.
pub(crate) fn source(pool: &Pool, index: usize) -> String {
    let mut items = match pool.kernels[index].item {
        Kernel::Formula { formula, .. } => formula::items(pool, formula),
        Kernel::Tile { function, tiler, .. } => vec![tile::function(pool, function), tile::tiler(pool, tiler)],
    };
    items.push(Item::Lines(declaration(pool, index)));
    super::text(&items)
}
