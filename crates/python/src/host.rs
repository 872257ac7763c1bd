//! Living in another program's process: its OpenMP threads, and its forks.

use std::ffi::{CString, c_uint, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Once, OnceLock};

/// `GOMP_parallel`, which LLVM's and Intel's runtimes have too: a function, its argument, the
/// threads and flags.
type Parallel = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

static PARALLEL: OnceLock<Parallel> = OnceLock::new();
/// OpenMP's threads do not survive a fork, and it would wait for them for ever.
static FORKED: AtomicBool = AtomicBool::new(false);
/// The calls that are computing. One begins only while it has the GIL, as a fork does.
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// Looks for OpenMP among the dependencies of a library that is loaded already.
pub fn find_openmp(library: &str) -> bool {
    let Ok(library) = CString::new(library) else {
        return false;
    };
    // SAFETY: both names are C strings, `RTLD_NOLOAD` runs no code, and the handle is never
    // closed. A symbol of that name has that type, and null is `None`.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return false;
        }
        let symbol = libc::dlsym(handle, c"GOMP_parallel".as_ptr());
        let parallel = std::mem::transmute::<*mut c_void, Option<Parallel>>(symbol);
        parallel.is_some_and(|parallel| PARALLEL.set(parallel).is_ok())
    }
}

/// Runs `member`, which does not unwind, on OpenMP's threads. Returns whether there are any.
pub fn run_on_openmp(threads: usize, member: &(dyn Fn() + Sync)) -> bool {
    extern "C" fn call(member: *mut c_void) {
        // SAFETY: this is the pointer below, which outlives the parallel region.
        unsafe { (*member.cast::<&(dyn Fn() + Sync)>())() }
    }
    let Some(parallel) = PARALLEL.get().filter(|_| !FORKED.load(Ordering::Relaxed)) else {
        return false;
    };
    let argument = (&raw const member).cast_mut().cast();
    // SAFETY: the call returns once `call` has on every thread, and `member` is `Sync`.
    unsafe { parallel(call, argument, threads as c_uint, 0) };
    true
}

/// A fork waits until this is dropped.
pub struct Call(());

impl Call {
    pub fn begin() -> Self {
        CALLS.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, Ordering::Release);
    }
}

/// Has a fork wait for the calls on other threads, whose locks the child could never take.
pub fn watch_forks() {
    extern "C" fn before() {
        while CALLS.load(Ordering::Acquire) > 0 {
            std::thread::yield_now();
        }
    }
    extern "C" fn in_child() {
        FORKED.store(true, Ordering::Relaxed);
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handlers only use atomics and yield, and Python never unloads a module.
    ONCE.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), None, Some(in_child));
    });
}
