//! Each entry as data: its signature, graph and gears, and the table from tiling key to kernels.

mod nodes;
mod steps;

use gearsmith_core::contraction::WeightFormat;
use gearsmith_core::{Dim, Scheduling};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::quote;

use self::nodes::node;
use self::steps::step;
use super::lists::Lists;
use super::literals::{attribute, number, option, range, variant};
use super::{Item, Module};
use crate::Backend;
use crate::ir::{self, Choice, Constant, Entry, Expr, Layout, Value, ValueId};
use crate::lower::state::{self, Kept};
use crate::lower::{EntryWeights, Lowered, Named, Pool, Shared, Step, Supply, Variant};
use crate::names::{Names, ident};

/// The name of each entry's definition.
pub(crate) fn names(lowered: &Lowered) -> Vec<Ident> {
    let mut names = Names::default();
    lowered.entries.iter().map(|(entry, _)| constant(&names.symbol(&entry.name.value), "ENTRY")).collect()
}

fn constant(symbol: &str, suffix: &str) -> Ident {
    ident(&format!("{}_{suffix}", symbol.to_ascii_uppercase()))
}

pub(super) fn module(lowered: &Lowered) -> Module {
    let pool = &lowered.pool;
    let mut items = vec![Item::Tokens(quote!(
        use ::gearsmith::__private::*;
        use super::kernels::*;
    ))];
    let entries = lowered.entries.iter().zip(names(lowered));
    items.extend(entries.map(|((entry, variants), name)| definition(pool, entry, variants, &name)));
    items.extend(steps::shared(pool).map(Item::Tokens));
    let docs = "Each entry's signature, graph and gears, and its table from tiling key to kernels.";
    Module { name: "tables", docs, items }
}

const MOST_INLINE_STEPS: usize = 8;

fn definition<'a>(pool: &Pool, entry: &Entry, variants: &'a [Variant], name: &Ident) -> Item {
    let values = entry.graph.ids().zip(&entry.graph.values).map(|(id, value)| {
        let shape = value.ty.shape.as_ref().filter(|_| value.is_declared || entry.graph.is_external(id));
        let dims: Option<Vec<_>> = shape.map(|dims| dims.iter().map(|dim| extent(dim, value.is_declared)).collect());
        let (Value { name, optional, .. }, channels_last) = (value, value.ty.layout == Layout::ChannelsLast);
        let dtype = option(value.ty.dtype.map(|dtype| variant("DType", dtype)));
        let on_gpu = value.on_gpu.map(|dtype| variant("DType", dtype)).map(|dtype| quote!(.on_gpu(#dtype)));
        if dims.is_none() && !optional && !channels_last {
            return quote!(Value::of(#name, #dtype) #on_gpu);
        }
        let dims = option(dims.map(|dims| quote!(&[#(#dims),*])));
        quote!(Value { dims: #dims, optional: #optional, channels_last: #channels_last, ..Value::of(#name, #dtype) #on_gpu })
    });
    let EntryWeights { weights, constants } = pool.weights.of(entry);
    let weights = entry.graph.weights().zip(weights).map(|((value, _), (supply, constant))| {
        let supply = match supply {
            Supply::Given => quote!(Supply::Given),
            Supply::File(need) => {
                let need = number(*need);
                quote!(Supply::File(&super::weights_file::FILE, #need))
            }
            Supply::Code(bytes) => {
                let bytes = Literal::byte_string(bytes);
                quote!(Supply::Code(&Aligned(*#bytes)))
            }
        };
        let [packed_for, constant] = [value.packed_for(), *constant].map(|index| option(index.map(number)));
        let format = option(value.format().map(|WeightFormat { bits, group, has_zeros, is_balanced, rounds, is_sparse }| {
            let (bits, group) = (variant("Bits", bits), number(group));
            quote!(WeightFormat { bits: #bits, group: #group, has_zeros: #has_zeros, is_balanced: #is_balanced, rounds: #rounds, is_sparse: #is_sparse })
        }));
        quote!(Weight { packed_for: #packed_for, format: #format, supply: #supply, constant: #constant })
    });
    let constants = constants.iter().map(|(constant, kept)| model_constant(constant, *kept));
    let mut mentions = vec![Vec::new(); entry.symbols.len()];
    for (input, value) in entry.graph.values.iter().enumerate() {
        let dims = value.declared_shape().unwrap_or_default();
        for (axis, dim) in dims.iter().enumerate().filter(|&(axis, dim)| !dims[..axis].contains(dim)) {
            if let Some(index) = dim.as_symbol() {
                mentions[index].push((value.optional, input, axis));
            }
        }
    }
    let symbols = entry.symbols.iter().zip(&mentions).map(|(symbol, places)| {
        let places = places.iter().copied();
        let required = places.clone().find(|&(optional, ..)| !optional);
        let at = places
            .filter(|&place| required.is_none_or(|only| only == place))
            .map(|(_, input, axis)| range((input, axis)));
        let (name, bounds) = (&symbol.name, range(symbol.bounds));
        quote!(Symbol { name: #name, at: &[#(#at),*], bounds: #bounds })
    });
    let arguments = entry
        .arguments
        .iter()
        .map(|argument| (&argument.name, attribute(argument.value.unwrap_or(ir::Literal::example(argument.kind)))))
        .map(|(name, value)| quote!((#name, #value)));
    let gears =
        entry.gears.iter().map(|gear| gear.ranges.iter().copied().map(range)).map(|ranges| quote!(&[#(#ranges),*]));
    let tuned = variants.iter().filter_map(|Variant { gear, dtype, tuned, .. }| {
        let nanoseconds = Literal::u64_unsuffixed((tuned.as_ref()?.micros? * 1e3).round() as u64);
        let (gear, dtype) = (number((*gear)?), variant("DType", dtype));
        Some(quote!((#gear, #dtype, #nanoseconds)))
    });
    let choices = entry.choices().into_iter().map(|choice: Choice| variant("Choice", choice));
    // The variants of a long graph often have the same steps, which then stand once, under a name.
    let mut lists = Shared::<&[Step], &[Step]>::default();
    let mut row = |Variant { key, steps, .. }: &'a Variant| {
        let key = Literal::u64_unsuffixed(key.value());
        if steps.len() <= MOST_INLINE_STEPS {
            let steps = steps.iter().map(|each| step(pool, each));
            return quote!(Variant::new(#key, &[#(#steps),*]));
        }
        let list = lists.share(steps, || (format!("{name}_{key}"), steps));
        let list = constant(&lists[list].name, "STEPS");
        quote!(Variant::new(#key, #list))
    };
    let [variants, cuda_variants] = [Backend::Cpu, Backend::Cuda]
        .map(|backend| variants.iter().filter(|variant| variant.backend == backend).map(&mut row).collect::<Vec<_>>());
    let mut long = Lists::default();
    let lists = Vec::from_iter(lists.all().iter().map(|Named { name, item }| {
        let (name, steps) = (constant(name, "STEPS"), long.slice(1, item.iter().map(|each| step(pool, each))));
        quote!(static #name: &[Step] = #steps;)
    }));
    let (values, weights, constants) = (long.slice(2, values), long.slice(2, weights), long.slice(2, constants));

    let (text, nodes) = (&entry.name.value, long.slice(2, entry.graph.nodes.iter().map(node)));
    let (dtypes, geared) =
        (entry.dtypes.iter().map(|dtype| variant("DType", dtype)), entry.geared.iter().copied().map(number));
    let (inputs, outputs, on_miss) =
        (number(entry.graph.inputs), number(entry.graph.outputs), variant("OnMiss", entry.on_miss));
    let cores = number(entry.hardware().cores);
    let (reuse_memory, enable_cuda_graph) = (entry.options.reuse_memory(), entry.options.enable_cuda_graph());
    let guard_zones = entry.options.guard_zones();
    let device_id = option(entry.options.device_id().map(|id| number(id.into())));
    let streams = entry.graph.nodes.iter().filter(|_| !entry.stream_labels.is_empty()).map(|node| number(node.stream));
    let (scheduling, allow_tf32) = (scheduling(entry.options.scheduling()), entry.options.allow_tf32());
    let prefer_nhwc = entry.options.prefer_nhwc() == Some(true);
    let state = option((!entry.state.is_empty()).then(|| stateful(entry)));
    long.item(quote! {
        pub static #name: Definition = Definition {
            name: #text,
            dtypes: &[#(#dtypes),*],
            values: #values,
            inputs: #inputs,
            outputs: #outputs,
            weights: #weights,
            constants: #constants,
            symbols: &[#(#symbols),*],
            arguments: &[#(#arguments),*],
            nodes: #nodes,
            geared: &[#(#geared),*],
            gears: &[#(#gears),*],
            choices: &[#(#choices),*],
            on_miss: #on_miss,
            cores: #cores,
            reuse_memory: #reuse_memory,
            guard_zones: #guard_zones,
            streams: &[#(#streams),*],
            scheduling: #scheduling,
            allow_tf32: #allow_tf32,
            prefer_nhwc: #prefer_nhwc,
            device_id: #device_id,
            enable_cuda_graph: #enable_cuda_graph,
            tuned: &[#(#tuned),*],
            state: #state,
            variants: &[#(#variants),*],
            cuda_variants: &[#(#cuda_variants),*],
        };
        #(#lists)*
    })
}

fn stateful(entry: &Entry) -> TokenStream {
    let list = |values: &[ValueId]| {
        let values = values.iter().map(|value| number(value.0));
        quote!(&[#(#values),*])
    };
    let slots = state::kept(entry).into_iter().map(|Kept { slot, start, axis, appended, is_written_once, least_bits }| {
        let (name, start, appended) = (&slot.name, start.iter().map(|dim| extent(dim, true)), list(&appended));
        let numbers = [slot.input.map(|it| it.0), slot.output.map(|it| it.0), axis, least_bits];
        let [input, output, axis, least_bits] = numbers.map(|it| option(it.map(number)));
        quote! {
            StateSlot {
                name: #name, input: #input, output: #output, start: &[#(#start),*], axis: #axis, appended: #appended,
                is_written_once: #is_written_once, least_bits: #least_bits,
            }
        }
    });
    let ([inputs, outputs], growing) = (entry.own_ends().map(|own| list(&own)), list(&state::growing(entry)));
    quote!(&Stateful { slots: &[#(#slots),*], inputs: #inputs, outputs: #outputs, growing: #growing })
}

fn model_constant(
    Constant { name, is_named, stays_finite, data, recipe, fixed, .. }: &Constant,
    kept: Option<usize>,
) -> TokenStream {
    let recipe = option(recipe.as_ref().map(|(recipe, operands)| {
        let (recipe, operands) = (variant("Recipe", recipe), operands.iter().copied().map(number));
        quote!((#recipe, &[#(#operands),*]))
    }));
    let (dtype, shape) = (variant("DType", data.dtype), data.shape.iter().copied().map(number));
    let kept = option(kept.map(number).map(|need| quote!((&super::weights_file::FILE, #need))));
    let fixed = option(fixed.map(Literal::u64_unsuffixed).map(|checksum| quote!(#checksum)));
    quote! {
        Constant {
            name: #name, is_named: #is_named, dtype: #dtype, shape: &[#(#shape),*], recipe: #recipe, kept: #kept,
            stays_finite: #stays_finite, fixed: #fixed,
        }
    }
}

fn scheduling(scheduling @ Scheduling { overlaps_host, least_part, least_graph }: Scheduling) -> TokenStream {
    let (least_part, least_graph) = (option(least_part.map(number)), number(least_graph));
    match scheduling {
        Scheduling::DEFAULT => quote!(Scheduling::DEFAULT),
        _ => quote!(Scheduling { overlaps_host: #overlaps_host, least_part: #least_part, least_graph: #least_graph }),
    }
}

fn extent(dim: &Expr, is_declared: bool) -> TokenStream {
    let text = dim.to_string();
    match (dim.known().map(number), dim.as_symbol().filter(|_| is_declared).map(number)) {
        (Some(size), _) => quote!(Extent::Fixed(#size)),
        (_, Some(symbol)) => quote!(Extent::Symbol(#symbol)),
        (None, None) => quote!(Extent::Computed(#text)),
    }
}
