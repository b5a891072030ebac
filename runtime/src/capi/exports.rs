//! The symbols of a C library. They are macros since a symbol has its library's name, and belongs in that crate.

/// Exports methods of `$target`, each inside `$guard`.
#[doc(hidden)]
#[macro_export]
macro_rules! export_methods {
    ($prefix:literal, $target:ident, $guard:ident: $($symbol:literal $method:ident($($name:ident: $type:ty),*);)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!($prefix, $symbol))]
            #[allow(unused_unsafe, clippy::too_many_arguments)]
            unsafe extern "C" fn exported($($name: $type),*) -> i32 {
                // SAFETY: the caller keeps the header's terms.
                $guard(|| unsafe { $target.$method($($name),*) })
            }
        };
    )*};
}

/// Exports what `NAME.h` declares for every library. `$prefix` is `"NAME_"`.
#[doc(hidden)]
#[macro_export]
macro_rules! export_library {
    ($prefix:literal, $library:ident) => {
        const _: () = {
            use ::std::ffi::{c_char, c_void};

            use $crate::__private::capi::*;

            #[unsafe(export_name = concat!($prefix, "GearsmithVersion"))]
            extern "C" fn version() -> *const c_char {
                VERSION.as_ptr().cast()
            }

            #[unsafe(export_name = concat!($prefix, "GetLastError"))]
            extern "C" fn message() -> *const c_char {
                last_error()
            }

            $crate::export_methods! { $prefix, $library, guard:
                "GetModelInfo" info(entry: *const c_char, json: *mut *const c_char);
                "CreateSession" create_session(options: *const CSetting, count: usize, session: *mut Handle);
                "LoadWeights" load_weights(session: Handle, path: *const c_char, loaded: *mut Handle);
                "MapWeights" map_weights(session: Handle, path: *const c_char, mapped: *mut Handle);
                "ShareWeights" share_weights(session: Handle, from: Handle, shared: *mut Handle);
                "LoadWeightsFromBytes" load_bytes(session: Handle, bytes: *const u8, size: usize, loaded: *mut Handle);
                "PackWeights" pack_weights(
                    session: Handle, entry: *const c_char, weights: *const COperand, count: usize, packed: *mut Handle
                );
                "GetDevice" get_device(session: Handle, device: *mut i32, device_id: *mut i32);
                "GetTraffic" traffic(session: Handle, csv: *mut *const c_char);
                "WarmUp" warm_up(session: Handle, entry: *const c_char, json: *mut *const c_char);
                "DestroySession" destroy_session(session: Handle);
                "CreateStream" create_stream(session: Handle, stream: *mut Handle);
                "WrapCudaStream" wrap_cuda_stream(session: Handle, theirs: *mut c_void, stream: *mut Handle);
                "SynchronizeStream" synchronize_stream(stream: Handle);
                "DestroyStream" destroy_stream(stream: Handle);
                "GetOutputShapes" output_shapes(session: Handle, call: *const CCall, shapes: *mut CShape, count: usize);
                "GetWorkspaceSize" plan(session: Handle, call: *const CCall, size: *mut u64, executor: *mut Handle);
                "Run" run(workspace: *mut u8, size: u64, executor: Handle, stream: Handle);
                "GetTilingKey" tiling_key(executor: Handle, key: *mut u64);
                "DestroyExecutor" destroy_executor(executor: Handle);
                "Call" call(session: Handle, call: *const CCall);
                "CallAllocating" call_allocating(
                    session: Handle, call: *const CCall, allocate: Option<Allocate>, context: *mut c_void
                );
                "CallAt" call_at(executor: Handle, addresses: *const *mut u8, count: usize);
                "Bind" bind(executor: Handle, binding: *mut Handle);
                "Replay" replay(binding: Handle, stream: Handle);
                "CheckBinding" check_binding(binding: Handle, operands: *const COperand, count: usize);
                "DestroyBinding" destroy_binding(binding: Handle);
                "GetAscendTiling" ascend_tiling(
                    call: *const CCall, node: usize, hardware: *const AscendHardware,
                    key: *mut u64, blocks: *mut u32, data: *mut u8, size: *mut usize
                );
            }
        };
    };
}

/// Exports what `NAME.h` declares for a library with states.
#[doc(hidden)]
#[macro_export]
macro_rules! export_states {
    ($prefix:literal, $library:ident) => {
        const _: () = {
            use ::std::ffi::{c_char, c_void};

            use $crate::__private::capi::*;

            static STATES: States = States::new(&$library);

            $crate::export_methods! { $prefix, STATES, guard:
                "CreateState" create(
                    session: Handle, entry: *const c_char, capacity: u64, dtype: *const c_char, state: *mut Handle
                );
                "CallWithState" call(
                    session: Handle, state: Handle, call: *const CCall, allocate: Option<Allocate>, context: *mut c_void
                );
                "GetStateSize" size(state: Handle, tokens: *mut u64, bytes: *mut u64);
                "TruncateState" truncate(state: Handle, tokens: u64);
                "ResetState" reset(state: Handle);
                "CloneState" duplicate(state: Handle, clone: *mut Handle);
                "DestroyState" destroy(state: Handle);
            }
        };
    };
}

/// Exports what `acl/acl.h` and `aclnnop/aclnn_geglu.h` declare.
#[doc(hidden)]
#[macro_export]
macro_rules! export_acl {
    ($acl:ident) => {
        const _: () = {
            use ::std::ffi::c_char;

            use $crate::__private::capi::*;

            #[unsafe(export_name = "aclGetRecentErrMsg")]
            extern "C" fn message() -> *const c_char {
                last_error()
            }

            #[unsafe(export_name = "aclCreateTensor")]
            unsafe extern "C" fn create_tensor(
                dims: *const i64,
                rank: u64,
                dtype: i32,
                strides: *const i64,
                offset: i64,
                format: i32,
                storage: *const i64,
                storage_rank: u64,
                data: *mut u8,
            ) -> Handle {
                let mut tensor = Handle::NULL;
                guard(|| {
                    // SAFETY: the caller keeps the header's terms.
                    let layout = unsafe { AclLayout::new((dims, rank), strides, offset, (storage, storage_rank)) }?;
                    tensor = $acl.create_tensor(layout, dtype, format, data);
                    Ok(())
                });
                tensor
            }

            $crate::export_methods! { "acl", $acl, acl_guard:
                "Init" init(config: *const c_char);
                "Finalize" finalize();
                "rtSetDevice" set_device(id: i32);
                "rtResetDevice" reset_device(id: i32);
                "rtCreateStream" create_stream(stream: *mut Handle);
                "rtSynchronizeStream" synchronize_stream(stream: Handle);
                "rtDestroyStream" destroy_stream(stream: Handle);
                "rtMalloc" allocate(address: *mut *mut u8, size: usize, policy: i32);
                "rtFree" free(address: *mut u8);
                "rtMemcpy" copy(to: *mut u8, room: usize, from: *const u8, count: usize, kind: i32);
            }
            $crate::export_methods! { "acl", $acl, guard:
                "DestroyTensor" destroy_tensor(tensor: Handle);
                "nnGeGluGetWorkspaceSize" plan_right(
                    x: Handle, dim: i64, approximate: i64,
                    out: Handle, gelu: Handle, size: *mut u64, executor: *mut Handle
                );
                "nnGeGluV3GetWorkspaceSize" plan(
                    x: Handle, dim: i64, approximate: i64, activate_left: bool,
                    out: Handle, gelu: Handle, size: *mut u64, executor: *mut Handle
                );
                "nnGeGlu" run(workspace: *mut u8, size: u64, executor: Handle, stream: Handle);
                "nnGeGluV3" run(workspace: *mut u8, size: u64, executor: Handle, stream: Handle);
            }
        };
    };
}
