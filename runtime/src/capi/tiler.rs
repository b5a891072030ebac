//! `GetAscendTiling`.

use gearsmith_core::AscendHardware;

use super::Library;
use super::call::{CCall, Request};
use super::pointers::{reference, result};
use super::status::{Failure, Outcome, invalid};
use crate::Session;

impl Library {
    #[expect(clippy::too_many_arguments, reason = "they are those of the C function")]
    pub unsafe fn ascend_tiling(
        &self,
        call: *const CCall,
        node: usize,
        hardware: *const AscendHardware,
        key: *mut u64,
        blocks: *mut u32,
        data: *mut u8,
        size: *mut usize,
    ) -> Outcome {
        // SAFETY: the caller keeps the header's terms, and `data` has room for the bytes.
        unsafe {
            let (key, blocks) = (result(key, "tiling_key")?, result(blocks, "block_dim")?);
            let plan = Request::by_name(self, call)?.plan(&Session::builder().threads(1).build()?)?;
            let (tiling_key, block_dim, bytes) = plan.ascend_tiling(node, hardware.as_ref().copied())?;

            let room = *reference(size, "size")?;
            size.write(bytes.len());
            if data.is_null() {
                return Err(Failure::null("`data`"));
            }
            if room < bytes.len() {
                invalid!("`data` has room for {room} bytes, but the struct has {}", bytes.len());
            }
            data.copy_from(bytes.as_ptr(), bytes.len());
            key.write(tiling_key.value());
            blocks.write(block_dim);
        }
        Ok(())
    }
}
