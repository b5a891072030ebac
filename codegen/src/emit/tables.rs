//! Each entry as data: its signature, graph and gears, and the table from tiling key to kernels.

use gearsmith_core::{Dim, Hardware, Profile, Recipe, Role, Scheduling, Term, Tiling};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::quote;

use super::families::{contraction, moving};
use super::kernels::cuda_kernel_name;
use super::literals::{attribute, number, option, range, setting, variant};
use super::{Item, Module};
use crate::Backend;
use crate::graph::{self, Choice, Constant, Entry, Expr, Extent, Node, Value};
use crate::language::{AttributeKind, Form, Shape, TileForm};
use crate::lower::{EntryWeights, Lowered, Named, Pool, Runner, Shared, Step, Supply, Variant, Wire, Wiring};
use crate::names::{Names, ident, type_ident};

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
    let mut items = vec![quote!(
        use ::gearsmith::__private::*;
        use super::kernels::*;
    )];
    items.extend(
        lowered
            .entries
            .iter()
            .zip(names(lowered))
            .map(|((entry, variants), name)| definition(pool, entry, variants, &name)),
    );
    items.extend(pool.tilings.all().iter().map(tiling_type));
    items.extend(
        pool.cuda_tilings.all().iter().map(|it| tiling(&it.name, "ON_GPU", "GpuTiling", None, &it.item.fields())),
    );
    items.extend(pool.blockings.all().iter().map(|Named { name, item }| {
        let path = variant("Path", item.path);
        tiling(name, "BLOCKING", "Blocking", Some(quote!(path: #path,)), &item.fields())
    }));
    items.extend(pool.wirings.all().iter().map(wiring));
    let docs = "Each entry's signature, graph and gears, and its table from tiling key to kernels.";
    Module { name: "tables", docs, items: items.into_iter().map(Item::Tokens).collect() }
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

const MOST_INLINE_STEPS: usize = 8;

fn definition<'a>(pool: &Pool, entry: &Entry, variants: &'a [Variant], name: &Ident) -> TokenStream {
    let (external, open) = (entry.inputs + entry.outputs, graph::infer(entry, &entry.ranges(None), &[]).ok());
    let values = entry.values.iter().enumerate().map(|(index, value)| {
        let inferred = open.as_ref().and_then(|open| open.shapes[index].as_ref()).filter(|_| index < external);
        let declared = value.dims.as_ref().map(|dims| dims.iter().map(|extent| variant("Extent", extent)).collect());
        let dims: Option<Vec<_>> = declared.or_else(|| Some(inferred?.iter().map(computed).collect()));
        let Value { name, optional, channels_last, .. } = value;
        let dtype = option(value.dtype.map(|dtype| variant("DType", dtype)));
        if dims.is_none() && !optional && !channels_last {
            let on_gpu = value.unfused.map(|dtype| variant("DType", dtype)).map(|dtype| quote!(.on_gpu(#dtype)));
            return quote!(Value::of(#name, #dtype) #on_gpu);
        }
        let dims = option(dims.map(|dims| quote!(&[#(#dims),*])));
        quote!(Value { dims: #dims, optional: #optional, channels_last: #channels_last, ..Value::of(#name, #dtype) })
    });
    let EntryWeights { weights, constants } = pool.weights.of(entry);
    let weights = entry.weights().zip(weights).map(|((_, weight), (supply, constant))| {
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
        let [packed_for, constant] = [weight.packed_for, *constant].map(|index| option(index.map(number)));
        quote!(Weight { packed_for: #packed_for, supply: #supply, constant: #constant })
    });
    let constants = constants.iter().map(|(constant, kept)| model_constant(constant, *kept));
    let mut mentions = vec![Vec::new(); entry.symbols.len()];
    for (input, value) in entry.values.iter().enumerate() {
        let dims = value.dims.as_deref().unwrap_or_default();
        for (axis, dim) in dims.iter().enumerate().filter(|&(axis, dim)| !dims[..axis].contains(dim)) {
            if let Extent::Symbol(index) = *dim {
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
        .map(|argument| (&argument.name, attribute(argument.value.unwrap_or(graph::Literal::example(argument.kind)))))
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
    let lists = lists.all().iter().map(|Named { name, item }| {
        let (name, steps) = (constant(name, "STEPS"), item.iter().map(|each| step(pool, each)));
        quote!(static #name: &[Step] = &[#(#steps),*];)
    });

    let (text, nodes) = (&entry.name.value, entry.nodes.iter().map(node));
    let (dtypes, geared) =
        (entry.dtypes.iter().map(|dtype| variant("DType", dtype)), entry.geared.iter().copied().map(number));
    let (inputs, outputs, on_miss) = (number(entry.inputs), number(entry.outputs), variant("OnMiss", entry.on_miss));
    let cores = number(Hardware::CPU.with_cores(entry.options.cores().unwrap_or(usize::MAX)).cores);
    let (reuse_memory, enable_cuda_graph) = (entry.options.reuse_memory(), entry.options.enable_cuda_graph());
    let guard_zones = entry.options.guard_zones();
    let device_id = option(entry.options.device_id().map(|id| number(id.into())));
    let streams = entry.nodes.iter().filter(|_| !entry.stream_labels.is_empty()).map(|node| number(node.stream));
    let (scheduling, allow_tf32) = (scheduling(entry.options.scheduling()), entry.options.allow_tf32());
    let prefer_nhwc = entry.options.prefer_nhwc() == Some(true);
    quote! {
        pub static #name: Definition = Definition {
            name: #text,
            dtypes: &[#(#dtypes),*],
            values: &[#(#values),*],
            inputs: #inputs,
            outputs: #outputs,
            weights: &[#(#weights),*],
            constants: &[#(#constants),*],
            symbols: &[#(#symbols),*],
            arguments: &[#(#arguments),*],
            nodes: &[#(#nodes),*],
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
            variants: &[#(#variants),*],
            cuda_variants: &[#(#cuda_variants),*],
        };
        #(#lists)*
    }
}

fn model_constant(
    Constant { name, is_named, stays_finite, data, recipe, fixed, .. }: &Constant,
    kept: Option<usize>,
) -> TokenStream {
    let recipe = option(recipe.as_ref().map(|(recipe, operands)| {
        let recipe = match *recipe {
            Recipe::View(view, first) => {
                let (view, first) = (variant("Rearrangement", view), number(first));
                quote!(Recipe::View(#view, #first))
            }
            Recipe::Map(arithmetic) => {
                let arithmetic = variant("Arithmetic", arithmetic);
                quote!(Recipe::Map(#arithmetic))
            }
            Recipe::Concat(_) | Recipe::Gather(_) => variant("Recipe", recipe),
        };
        let operands = operands.iter().copied().map(number);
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

/// A dim of an output.
fn computed(dim: &Expr) -> TokenStream {
    let text = dim.to_string();
    dim.known().map_or_else(|| quote!(Extent::Computed(#text)), |size| variant("Extent", Extent::Fixed(size)))
}

fn node(node: &Node) -> TokenStream {
    let operator = &node.operator;
    let port = |(value, role): (&Option<usize>, Role)| {
        let (value, role) = (number((*value)?), variant("Role", role));
        Some(quote!((#value, #role)))
    };
    let inputs = node.inputs.iter().zip(operator.inputs.iter().map(|input| input.role)).filter_map(port);
    let outputs = node.outputs.iter().zip(operator.outputs.iter().map(|output| output.role)).filter_map(port);
    let scalars = node.settings_of(AttributeKind::Scalar).map(|(_, value)| setting(value));
    let shapes = match &operator.form {
        Form::Row { reduces, .. } => {
            let axes = option(node.axes().map(|(name, kind, at)| {
                let meaning = match kind {
                    AttributeKind::AxesFrom => quote!(From),
                    AttributeKind::Groups => quote!(Groups),
                    _ if node.of_image => quote!(OfImage),
                    _ => quote!(One),
                };
                let at = setting(at);
                quote!((#name, Axes::#meaning, #at))
            }));
            let keep_dims = setting(node.keep_dims());
            quote!(ShapeRule::Frame { reduces: #reduces, axes: #axes, keep_dims: #keep_dims })
        }
        Form::Contraction(own) => {
            let own = contraction(own);
            quote!(ShapeRule::Contraction(#own))
        }
        Form::Move(own, sizes) => {
            let (own, sizes) = (moving(own), sizes.iter().map(|size| terms(size)));
            quote!(ShapeRule::Move(#own, &[#(#sizes),*]))
        }
        Form::Tile(tile) => {
            let sizes = node
                .settings_of(AttributeKind::Size)
                .map(|(name, value)| (name, setting(value)))
                .map(|(name, value)| quote!((#name, #value)));
            let patterns = patterns(tile);
            quote!(ShapeRule::Patterns { patterns: #patterns, sizes: &[#(#sizes),*] })
        }
    };
    let (kind, name) = (&operator.name.value, node.labels().first().map_or("", |label| &label.name));
    quote!(Node { kind: #kind, name: #name, inputs: &[#(#inputs),*], outputs: &[#(#outputs),*], scalars: &[#(#scalars),*], shapes: #shapes })
}

fn terms(terms: &[Term]) -> TokenStream {
    let terms = terms.iter().map(|term| match term {
        Term::Apply(op) => {
            let op = variant("DimOp", op);
            quote!(Term::Apply(#op))
        }
        other => variant("Term", other),
    });
    quote!(&[#(#terms),*])
}

fn patterns(tile: &TileForm) -> TokenStream {
    let pattern = |Shape { name, text, leading, dims }: &Shape| {
        let dims = dims.iter().map(|dim| terms(dim));
        quote!(Pattern { name: #name, text: #text, leading: #leading, dims: &[#(#dims),*] })
    };
    let requires = tile.requires.iter().map(|(text, less, more)| {
        let (less, more) = (terms(less), terms(more));
        quote!(Requirement { text: #text, less: #less, more: #more })
    });
    let (inputs, outputs) = (tile.inputs.iter().map(pattern), tile.outputs.iter().map(pattern));
    quote!(Patterns { inputs: &[#(#inputs),*], outputs: &[#(#outputs),*], requires: &[#(#requires),*] })
}

fn step(pool: &Pool, step: &Step) -> TokenStream {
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
            let (runner, blocking, maps) = (runner(own), of_gear(blocking), number(*maps));
            quote!(Step::Contract(#runner, #blocking, #maps))
        }
        Step::AllReduce { runner: own, blocking } => {
            let (runner, blocking) = (runner(own), of_gear(blocking));
            quote!(Step::AllReduce(#runner, #blocking))
        }
        Step::OnGpu(_) => quote!(Step::OnGpu(&super::device_code::CODE)),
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

fn runner(Runner { loops, half }: &Runner) -> TokenStream {
    let half = half.map(|dtype| constant(dtype.name(), "KERNELS"));
    let (loops, half) = (ident(loops), option(half.map(|kernels| quote!(&#kernels))));
    quote!(&Runner { loops: &#loops, half: #half })
}

fn wiring(Named { name, item: Wiring { wires, folds, profile } }: &Named<Wiring>) -> TokenStream {
    let wires = wires.iter().map(|&Wire { value, role, part, access }| {
        let (value, role, part, access) =
            (number(value), variant("Role", role), number(part.into()), variant("Access", access));
        quote!(Wire::new(#value, #role, #part, #access))
    });
    let folds =
        folds.iter().map(|pass| pass.iter().map(|fold| variant("Fold", fold))).map(|pass| quote!(&[#(#pass),*]));
    let Profile { reduces, kept, cost, traffic, inputs, pack, deterministic } = *profile;
    let name = constant(name, "WIRING");
    let [kept, cost, traffic, inputs, pack] = [kept, cost, traffic, inputs, pack].map(number);
    quote! {
        static #name: Wiring = Wiring {
            operands: &[#(#wires),*],
            folds: &[#(#folds),*],
            profile: Profile {
                reduces: #reduces, kept: #kept, cost: #cost, traffic: #traffic, inputs: #inputs, pack: #pack,
                deterministic: #deterministic,
            },
        };
    }
}
