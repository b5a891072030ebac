//! Counts the threads that are inside MPI, through its profiling interface: this program's `MPI_X` replaces the
//! library's, and calls `PMPI_X`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use gearsmith::mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request, MPI_Status};

static CALLS: AtomicUsize = AtomicUsize::new(0);
static INSIDE: AtomicUsize = AtomicUsize::new(0);
static MOST: AtomicUsize = AtomicUsize::new(0);

pub fn calls() -> usize {
    CALLS.load(SeqCst)
}

pub fn most_at_once() -> usize {
    MOST.load(SeqCst)
}

macro_rules! counted {
    ($($name:ident => $real:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            CALLS.fetch_add(1, SeqCst);
            MOST.fetch_max(INSIDE.fetch_add(1, SeqCst) + 1, SeqCst);
            // This lets any other thread that is not locked out come in too.
            thread::sleep(Duration::from_micros(50));
            // SAFETY: both functions have the same contract.
            let status = unsafe { ffi::$real($($argument),*) };
            INSIDE.fetch_sub(1, SeqCst);
            status
        }
    )*};
}

counted! {
    MPI_Comm_size => PMPI_Comm_size(comm: MPI_Comm, size: *mut c_int);
    MPI_Comm_idup => PMPI_Comm_idup(comm: MPI_Comm, new: *mut MPI_Comm, request: *mut MPI_Request);
    MPI_Comm_free => PMPI_Comm_free(comm: *mut MPI_Comm);
    MPI_Test => PMPI_Test(request: *mut MPI_Request, has_ended: *mut c_int, status: *mut MPI_Status);
    MPI_Iallgather => PMPI_Iallgather(
        from: *const c_void, sent: c_int, sent_type: MPI_Datatype,
        to: *mut c_void, received: c_int, received_type: MPI_Datatype,
        comm: MPI_Comm, request: *mut MPI_Request
    );
    MPI_Iallreduce => PMPI_Iallreduce(
        from: *const c_void, to: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op,
        comm: MPI_Comm, request: *mut MPI_Request
    );
}
