//! Writes the Ascend tiling export.

use std::collections::HashMap;
use std::path::Path;

use gearsmith_core::AscendHardware;

use super::output::Output;
use super::program::Prepared;
use super::{Builder, Report};
use crate::diagnostics::Diagnostics;
use crate::foreign::tiling_header;
use crate::frontend::ascend;
use crate::ir::Entry;

/// What the command line says of the hardware. It outranks the spec's options.
#[derive(Default)]
pub struct HardwareChoice {
    pub chip: Option<String>,
    pub cores: Option<u32>,
    pub local_bytes: Option<u32>,
    pub block_bytes: Option<u32>,
    pub buffers: Option<u32>,
}

type Run<'a> = dyn Fn(&Prepared<'_>, &[String]) -> Result<Vec<(u32, Vec<u8>)>, String> + 'a;

impl Builder {
    /// Writes `NAME_tiling.h` into `dir`; or with `check`, fails if that would change anything. `run` builds the
    /// spec into a program, and has that answer what is asked of users' tiling functions.
    #[doc(hidden)]
    pub fn ascend_tiling(
        &self,
        dir: &Path,
        choice: &HardwareChoice,
        check: bool,
        run: &Run<'_>,
    ) -> Result<Report, Diagnostics> {
        choice.adjust(AscendHardware::DEFAULT).check().map_err(Diagnostics::of)?;
        // The program need have no kernels for a GPU.
        let builder = self.clone().backends([]);
        let prepared = builder.prepare()?;
        let compiled = &prepared.compiled;
        let (mut diagnostics, mut chips) = (compiled.warnings(), HashMap::new());
        let mut hardware = |entry: &Entry, diagnostics: &mut Diagnostics| {
            let chip = choice.chip.as_deref().or(entry.options.chip());
            let described = chips.entry(chip.map(String::from)).or_insert_with(|| ascend::hardware(chip, diagnostics));
            choice.adjust(described.with_cores(entry.options.cores().unwrap_or(usize::MAX)))
        };
        let header = tiling_header(
            &compiled.library,
            &mut hardware,
            &mut |asked| run(&prepared, asked).map_err(Diagnostics::of),
            &mut diagnostics,
        );
        if diagnostics.has_errors() {
            return Err(diagnostics);
        }

        let (file, mut output) = (format!("{}_tiling.h", header.name), Output::default());
        output.add(&file, &header.to_string());
        let outcome = match check {
            true => output.check(dir).map(|()| "up to date in"),
            false => self.publish(compiled, output, dir, &mut diagnostics),
        }?;
        let rows: usize = header.operators.iter().map(|operator| operator.gears.len()).sum();
        let (structs, path) = (header.operators.len(), dir.join(file));
        let text =
            format!("{}: tiling structs: {structs}, with values: {rows}; {outcome} `{}`", header.name, path.display());
        Ok(Report { text, warnings: diagnostics })
    }
}

impl HardwareChoice {
    fn adjust(&self, hardware: AscendHardware) -> AscendHardware {
        AscendHardware {
            cores: self.cores.unwrap_or(hardware.cores),
            local_bytes: self.local_bytes.unwrap_or(hardware.local_bytes),
            block_bytes: self.block_bytes.unwrap_or(hardware.block_bytes),
            buffers: self.buffers.unwrap_or(hardware.buffers),
        }
    }
}
