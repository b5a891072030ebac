//! Gives a node of a variant its kernels and its tiling on a GPU.

use gearsmith_core::{Alignment, Geometry, GpuSchedule, GpuTiling};

use super::passes::{Keep, Passes};
use super::steps::{Case, Cut, Known, Steps};
use super::{CudaKernel, Step};

impl Steps<'_> {
    /// Also returns the last digit of the key.
    pub fn cuda_step(&mut self, cut: &Cut, case: &Case<'_>, wiring: usize, known: Known) -> (Step, u8) {
        let profile = self.pool.wirings[wiring].item.profile;
        let exactly = |geometry: &Geometry| {
            let schedule = GpuSchedule::choose(&profile, geometry);
            (schedule, schedule.pack(&profile, geometry))
        };
        let (schedules, most, tiling) = match known {
            Known::Exactly(geometry) => {
                let only = exactly(&geometry);
                (vec![only], geometry, Some(GpuTiling::new(only.0, &profile, &geometry)))
            }
            // Only the rows' length and layout decide, so a gear that leaves their number open has one kernel too.
            Known::Within { bounds, .. } if profile.reduces && bounds.has_one_row_shape() => {
                (vec![exactly(&bounds.most)], bounds.most, None)
            }
            Known::Within { bounds, .. } => (GpuSchedule::reachable(&profile, &bounds), bounds.most, None),
        };

        let (path, name) = (tiling.map_or(0, |tiling| tiling.path(schedules[0].0)), self.tiling_name(case));
        let tiling = tiling.map(|tiling| self.pool.cuda_tilings.share(tiling, || (name, tiling)));
        let narrow = GpuTiling::is_narrow(&most);
        let kernels = schedules.into_iter().map(|(schedule, pack)| self.cuda_kernel(cut, case, schedule, pack, narrow));
        (Step::Cuda { wiring, kernels: kernels.collect(), tiling }, path)
    }

    fn cuda_kernel(&mut self, cut: &Cut, case: &Case<'_>, schedule: GpuSchedule, pack: usize, narrow: bool) -> usize {
        // The compiler keeps an intermediate wherever a row is in registers, as it sees the passes unrolled.
        let passes = || (cut.name.clone(), (cut.formula.clone(), Passes::new(&cut.formula, Keep::Nowhere)));
        let formula = self.pool.cuda_formulas.share(cut.formula.identity(), passes);
        let aligned = case.alignment == Alignment::Aligned && pack > 1;
        // Unaligned, neighbouring threads had better take neighbouring elements, unless that would reorder a sum.
        let pack = if aligned || !matches!(schedule, GpuSchedule::Map(_)) { pack } else { 1 };
        // What cannot move its packs at once holds nothing in registers, so one kernel serves all widths.
        let schedule = if aligned || pack == 1 { schedule } else { schedule.widest() };
        let kernel = CudaKernel {
            formula,
            dtype: cut.formula.is_generic().then_some(case.dtype),
            schedule,
            pack,
            aligned,
            narrow,
        };

        let access = match (aligned, pack) {
            (true, _) => "aligned",
            (false, 1) => "single",
            (false, _) => "unaligned",
        };
        let (library, index) = (self.library, if narrow { "i32" } else { "i64" });
        let name = || (format!("{library}_{}_{}_{schedule}_{access}_{index}", cut.name, case.dtype), kernel);
        self.pool.cuda_kernels.share(kernel, name)
    }
}
