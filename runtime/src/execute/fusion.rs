//! Settles which of the steps that the build put around a contraction are one step with it.

use gearsmith_core::contraction::Path;
use gearsmith_core::{Contraction, DType, Dims, Move, Role, limits};

use super::{ContractionWork, Needs, Planned, Program, Work};
use crate::contraction::{ARE_BUILT, MOST_JOINED, chain_bands};

impl Program {
    /// Gives each contraction its epilogue, joins products, convolutions and pixels if it `may`, and sizes the scratch of each.
    pub(super) fn fuse(&mut self, threads: usize, may_join: bool) {
        let (mut leads, is_contraction) = (Vec::new(), |step: &Planned| matches!(step.work, Work::Contraction(_)));
        for index in 0..self.steps.len() {
            if ARE_BUILT && is_contraction(&self.steps[index]) {
                self.fuse_epilogue(index);
                if !leads
                    .last()
                    .is_some_and(|&lead| may_join && (self.join(lead, index) || self.chain(lead, index, threads)))
                {
                    leads.push(index);
                }
            }
        }
        for lead in leads {
            self.spread(lead, threads);
            self.size_scratch(lead, threads);
            if may_join && self.stages_pixels(lead) {
                (self.steps[lead].is_fused, self.is_fused_away[self.steps[lead].node.inputs[0].0]) = (true, true);
            }
        }
    }

    /// Whether a step is a convolution that can make its image, band by band, in place of the step before it.
    fn stages_pixels(&self, index: usize) -> bool {
        let [
            ..,
            Planned { node: before, work: Work::Move(own), .. },
            Planned { node, work: Work::Contraction(work), .. },
        ] = &self.steps[..=index]
        else {
            return false;
        };
        let (image, streams) = (before.outputs[0], self.definition.streams);
        *own.own == Move::Pixels { rounds: false }
            && matches!(work.contraction, Contraction::Convolution(it) if it.groups == 1 && it.window.channels_last)
            && work.blocking.path != Path::Depthwise
            && node.inputs[0] == image
            && self.definition.is_intermediate(image.0)
            && self.readers(image.0).count() == 1
            && streams.get(index - 1) == streams.get(index)
    }

    /// Fuses as many maps as go element for element with the contraction. One that broadcasts the result to a larger
    /// shape runs on its own.
    fn fuse_epilogue(&mut self, index: usize) {
        let Planned { node, work: Work::Contraction(mut work), .. } = self.steps[index] else { return };
        let mut value = node.outputs[0].0;
        let mut shape: Dims = self.spec(value).shape().iter().copied().collect();
        if let (Contraction::Product(product), Some(columns)) = (work.contraction, shape.last_mut()) {
            *columns /= product.halves(self.spec(node.inputs[1].0).shape());
        }
        let (offered, mut operands) = (std::mem::take(&mut work.maps), 0);
        for Planned { node, work: map, is_fused, launch, needs } in &mut self.steps[index + 1..][..offered] {
            let Work::Formula { wiring, frame, .. } = map else { break };
            operands += wiring.operands.len();
            let splits_elsewhere = node.inputs.contains(&(value, Role::Split(2))) && frame.axes.end != shape.len();
            if frame.domain != shape || splits_elsewhere || operands > limits::OPERANDS {
                break;
            }
            (*is_fused, *launch, *needs, self.is_fused_away[value]) = (true, None, Needs::NOTHING, true);
            (value, work.maps) = (node.outputs[0].0, work.maps + 1);
        }
        self.steps[index].work = Work::Contraction(work);
    }

    /// Makes a product part of the step just before it, if both multiply one `a` by weights. Its epilogue may read an
    /// output of that step element for element.
    fn join(&mut self, lead: usize, index: usize) -> bool {
        let (group, own) = (self.with_fused(lead), self.with_fused(index));
        let works = || group.iter().chain(own).filter(|step| matches!(step.work, Work::Contraction(_)));
        let Some(products) = works().map(|step| self.joinable(step)).collect::<Option<Vec<_>>>() else { return false };
        let is_written = |value| group.iter().any(|step| step.node.outputs.iter().any(|port| port.0 == value));
        let reads = |step: &Planned| step.node.inputs.iter().filter(|port| is_written(port.0)).copied().collect();
        let (of_product, of_maps): (Vec<_>, Vec<Vec<_>>) = (reads(&own[0]), own[1..].iter().map(reads).collect());

        let (last, shape) = (&products[products.len() - 1], self.spec(own[0].node.outputs[0].0).shape());
        let is_chained = of_maps.iter().any(|reads| !reads.is_empty());
        let is_alike = |it: &Joinable| (it.strips, it.columns, it.is_gated) == (last.strips, last.columns, false);
        let can_chain = products.iter().all(is_alike)
            && of_maps.iter().flatten().all(|&(value, role)| role == Role::Row && self.spec(value).shape() == shape);
        let streams = self.definition.streams;
        let joins = lead + group.len() == index
            && products.len() <= MOST_JOINED
            && products.iter().all(|product| product.left == last.left)
            && streams.get(lead) == streams.get(index)
            && of_product.is_empty()
            && (can_chain || !(is_chained || products.iter().any(|product| product.is_chained)));
        if let (true, Planned { work: Work::Contraction(work), is_fused, .. }) = (joins, &mut self.steps[index]) {
            (work.is_chained, *is_fused) = (is_chained, true);
        }
        joins
    }

    /// Makes a convolution part of the step just before it, if it alone reads that one's image, and memory binds them.
    fn chain(&mut self, lead: usize, index: usize, threads: usize) -> bool {
        /// The bytes of an image that would leave the second cache, and of weights that stay in it.
        const LEAST_IMAGE: usize = 1 << 20;
        const MOST_WEIGHTS: usize = 256 << 10;
        let (definition, group, image) = (self.definition, self.with_fused(lead), self.steps[index].node.inputs[0]);
        let links =
            group.iter().chain(&self.steps[index..=index]).filter(|step| matches!(step.work, Work::Contraction(_)));
        let spec = |port: &(usize, Role)| self.spec(port.0);
        // Winograd's tiles and rounded bands would change their bits with the bands.
        let is_link = |Planned { node, work, .. }: &Planned| {
            matches!(work, Work::Contraction(ContractionWork { contraction: Contraction::Convolution(own), blocking, .. })
                if own.window.channels_last && blocking.path != Path::Winograd)
                && definition.is_packed(node)
                && definition.format(node, Contraction::PACKED).is_none()
                && spec(&node.inputs[0]).dtype().is_float()
                && !spec(&node.outputs[0]).is_empty()
        };
        if lead + group.len() != index || !links.clone().all(is_link) || group[group.len() - 1].node.outputs != [image]
        {
            return false;
        }
        let own = spec(&image);
        let bands = chain_bands(links.clone().map(|step| spec(&step.node.outputs[0]).shape()));
        let chains = links.clone().count() <= MOST_JOINED
            && definition.is_intermediate(image.0)
            && definition.streams.get(lead) == definition.streams.get(index)
            && (own.dtype(), *own) == (DType::F32, own.without_gaps())
            && own.bytes() >= own.shape()[0] * LEAST_IMAGE
            && links.map(|step| spec(&step.node.inputs[Contraction::PACKED]).bytes()).sum::<usize>() <= MOST_WEIGHTS
            && own.shape()[0] * bands >= threads
            && self.readers(image.0).count() == 1;
        self.steps[index].is_fused |= chains;
        self.is_fused_away[image.0] |= chains;
        chains
    }

    fn joinable(&self, Planned { node, work, .. }: &Planned) -> Option<Joinable> {
        let &Work::Contraction(ContractionWork {
            contraction: Contraction::Product(product),
            over_ranks: false,
            blocking,
            is_chained,
            ..
        }) = work
        else {
            return None;
        };
        let (output, b) = (self.spec(node.outputs[0].0), self.spec(node.inputs[1].0));
        let is_plain = self.definition.is_packed(node) && b.shape().len() == 2 && !output.is_empty();
        let spacing = [3, 4].map(|position| node.inputs.get(position).map(|port| port.0));
        let left = (node.inputs[0].0, spacing, product.transpose_a);
        let &columns = output.shape().last().filter(|_| is_plain)?;
        Some(Joinable { left, columns, strips: blocking.strips(columns), is_gated: product.gated, is_chained })
    }

    /// The node of each read of a value, in any stage.
    pub(super) fn readers(&self, value: usize) -> impl Iterator<Item = usize> {
        let nodes = self.definition.nodes.iter().enumerate();
        nodes.flat_map(move |(index, node)| node.inputs.iter().filter(move |port| port.0 == value).map(move |_| index))
    }

    /// A step, and those that run inside it.
    #[inline]
    pub(super) fn with_fused(&self, index: usize) -> &[Planned] {
        &self.steps[index..][..1 + self.steps[index + 1..].iter().take_while(|step| step.is_fused).count()]
    }
}

/// A product with a matrix of weights.
struct Joinable {
    /// The value that is its `a`, those of any scale and zero point, and whether it is transposed.
    left: (usize, [Option<usize>; 2], bool),
    columns: usize,
    strips: usize,
    is_gated: bool,
    is_chained: bool,
}
