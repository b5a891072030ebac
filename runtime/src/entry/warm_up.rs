//! Calls that an entry makes up for its own gears.

use std::time::Duration;

use super::Entry;
use crate::definition::{Extent, Value};
use crate::error::{ErrorKind, Result, refuse};
use crate::measure::{self, Trial};
use crate::signature::Call;
use crate::{DType, Session, Tensor, TensorSpec};

/// How fast a gear was in [`Entry::warm_up`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GearSpeed {
    /// From 1, in written order.
    pub gear: usize,
    /// One of [`Entry::dtypes`].
    pub dtype: DType,
    /// Of a call.
    pub time: Duration,
    /// What `gearsmith tune` measured, if the library was built with its bank.
    pub tuned: Option<Duration>,
    /// Whether it took over a quarter longer than that.
    pub is_slow: bool,
}

/// The sizes that are tried for the dims that no gear binds, until the shapes fit together.
const OPEN_SIZES: [usize; 4] = [1, 16, 64, 224];

impl Entry {
    /// Runs every gear in every dtype, so that no later call waits for a plan or for weights to be paged in, and says
    /// how fast each was. The session's monitor does not count these calls.
    ///
    /// A range runs at its upper end, if it has one, and a dim that no gear binds at the least size that works. A gear
    /// is left out if earlier gears cover both its ends, or if an input has no declared dims.
    pub fn warm_up(&'static self, session: &Session) -> Result<Vec<GearSpeed>> {
        let (session, attributes, mut speeds) = (session.unmonitored(), self.parse_attributes([])?, Vec::new());
        for (gear, &dtype) in
            (0..self.gears().len()).flat_map(|gear| self.dtypes().iter().map(move |dtype| (gear, dtype)))
        {
            let specs = match self.example(&session, Some(gear), dtype, &[]) {
                Err(error) if matches!(error.kind(), ErrorKind::Shape | ErrorKind::NoGear) => continue,
                specs => specs?,
            };
            let plan = self.plan_whole(&session, &specs, &attributes)?;
            let mut binding = measure::with_inputs(&specs, |inputs: Vec<Tensor>| {
                let mut binding = plan.bind(inputs)?;
                binding.replay().map(|_| binding)
            })?;
            let tuned = self.definition.tuned.iter().find(|tuned| (tuned.0, tuned.1) == (gear, dtype));
            let tuned = tuned.map(|tuned| Duration::from_nanos(tuned.2));
            let most = tuned.map_or(Duration::MAX, |tuned| tuned + tuned / 4);

            // Only what stays slow is worth a report.
            let mut time = Duration::MAX;
            for _ in 0..3 {
                time = time.min(Duration::from_secs_f64(measure::turn(|| binding.replay().map(drop))?));
                if time <= most {
                    break;
                }
            }
            speeds.push(GearSpeed { gear: gear + 1, dtype, time, tuned, is_slow: time > most });
        }
        Ok(speeds)
    }

    /// Inputs for a gear, or with `None` for no particular one. `given` has sizes for some symbols that it leaves open.
    #[doc(hidden)]
    pub fn example(
        &'static self,
        session: &Session,
        gear: Option<usize>,
        dtype: DType,
        given: &[(usize, usize)],
    ) -> Result<Vec<Option<TensorSpec>>> {
        let (definition, arguments) = (self.definition, &self.parse_attributes([])?);
        let at = |open: usize, takes_most: bool| {
            let size = |symbol: usize| {
                let range = gear.zip(definition.geared.iter().position(|&own| own == symbol));
                let range = range.map(|(gear, place)| definition.gears[gear][place]);
                let (bounds, given) = (definition.symbols[symbol].bounds, given.iter().find(|it| it.0 == symbol));
                match (range, given) {
                    (Some((least, most)), Some(&(_, size))) => size.clamp(least, most),
                    (None, Some(&(_, size))) => size,
                    (Some((_, most)), None) if takes_most && most.min(bounds.1) < usize::MAX => most.min(bounds.1),
                    (Some((least, most)), None) => least.max(1).min(most),
                    (None, None) => open.clamp(bounds.0, bounds.1),
                }
            };
            // A decoder's mask is as long as its cache and its new tokens together, which only the name of the dim tells.
            let size = |symbol: usize| {
                let name = |symbol: usize| definition.symbols[symbol].name;
                let is_total = |symbol| name(symbol).starts_with("total") || name(symbol).contains('+');
                let past = (0..definition.symbols.len()).find(|&it| name(it).starts_with("past") && !is_total(it));
                let is_free = !definition.geared.contains(&symbol) && given.iter().all(|it| it.0 != symbol);
                match (past.filter(|_| is_free && is_total(symbol)), definition.values[0].dims) {
                    (Some(past), Some(&[_, Extent::Symbol(tokens), ..])) => size(past) + size(tokens),
                    (Some(past), Some(&[_, Extent::Fixed(tokens), ..])) => size(past) + tokens,
                    _ => size(symbol),
                }
            };
            let spec = |value: &Value| {
                let Some(dims) = value.dims else { refuse!(Shape, "`{}` has no declared dims", value.name) };
                let dim = |dim: &Extent| match *dim {
                    Extent::Symbol(symbol) => size(symbol),
                    Extent::Fixed(size) => size,
                    Extent::Computed(_) => unreachable!("only outputs have these"),
                };
                TensorSpec::new(value.dtype.unwrap_or(dtype), dims.iter().map(dim).collect::<Vec<_>>()).map(Some)
            };
            let inputs = definition.values[..definition.inputs].iter().map(spec).collect::<Result<Vec<_>>>()?;
            let call = Call { definition, inputs: &inputs, arguments };
            if gear.is_some() && self.gear_of(&call) != gear {
                refuse!(NoGear, "earlier gears cover it");
            }
            self.plan_trial(session, &inputs, arguments, Trial::default()).map(|_| inputs)
        };
        let mut others = OPEN_SIZES.into_iter().flat_map(|open| [(open, true), (open, false)]);
        at(OPEN_SIZES[0], true).or_else(|error| others.find_map(|(open, most)| at(open, most).ok()).ok_or(error))
    }
}
