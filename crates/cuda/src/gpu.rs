//! A device, and the kernels that have been compiled for it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::compiler::{Compiler, Source};
use crate::library::{Result, functions, open};

/// A context, a module, a function or a stream. The driver lets threads share them.
type Handle = usize;

functions! { Driver:
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut i32);
    cuDeviceGet(device: *mut i32, ordinal: i32);
    cuDeviceGetAttribute(value: *mut i32, attribute: i32, device: i32);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuModuleLoadData(module: *mut Handle, code: *const u8);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuFuncSetAttribute(function: Handle, attribute: i32, value: i32);
    cuLaunchKernel(function: Handle, across: u32, down: u32, deep: u32, threads: u32, rows: u32, layers: u32,
        shared: u32, stream: Handle, arguments: *const *const c_void, extra: *mut *mut c_void);
}

const DRIVER: &str = match cfg!(windows) {
    true => "nvcuda.dll",
    false => "libcuda.so.1",
};
const COMPUTE_CAPABILITY_MAJOR: i32 = 75;
const COMPUTE_CAPABILITY_MINOR: i32 = 76;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: i32 = 97;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: i32 = 8;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A device in its primary context, which candle and PyTorch use too.
pub struct Gpu {
    driver: Driver,
    compiler: Compiler,
    context: Handle,
    capability: i32,
    /// The bytes of shared memory that a block may have.
    pub(crate) most_shared: usize,
    modules: Mutex<HashMap<(String, usize), Handle>>,
    functions: Mutex<HashMap<(Handle, &'static CStr), Handle>>,
    launches: AtomicUsize,
}

/// One call of a kernel.
pub(crate) struct Launch<'a> {
    pub source: &'a Source,
    pub name: &'static CStr,
    pub blocks: [usize; 2],
    pub shared: usize,
    pub stream: usize,
}

impl Gpu {
    /// The device of this number. A process opens each once.
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static ALL: Mutex<BTreeMap<usize, Result<&Gpu>>> = Mutex::new(BTreeMap::new());
        let open = || Ok(&*Box::leak(Box::new(Self::open(ordinal)?)));
        lock(&ALL).entry(ordinal).or_insert_with(open).clone()
    }

    fn open(ordinal: usize) -> Result<Self> {
        let driver = Driver::new(open(vec![DRIVER.into()])?)?;
        let (mut version, mut device, mut context) = (0, 0, 0);
        let [mut major, mut minor, mut most_shared] = [0; 3];
        // SAFETY: each call only writes to the variable that it is given.
        unsafe {
            driver.cuInit(0)?;
            driver.cuDriverGetVersion(&mut version)?;
            driver.cuDeviceGet(&mut device, ordinal as i32)?;
            driver.cuDeviceGetAttribute(&mut major, COMPUTE_CAPABILITY_MAJOR, device)?;
            driver.cuDeviceGetAttribute(&mut minor, COMPUTE_CAPABILITY_MINOR, device)?;
            driver.cuDeviceGetAttribute(
                &mut most_shared,
                MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                device,
            )?;
            driver.cuDevicePrimaryCtxRetain(&mut context, device)?;
        }
        if (major, minor) < (7, 5) {
            return Err(format!(
                "its compute capability is {major}.{minor}, and the least is 7.5"
            ));
        }
        Ok(Self {
            compiler: Compiler::load(version / 1000)?,
            driver,
            context,
            capability: 10 * major + minor,
            most_shared: most_shared as usize,
            modules: Mutex::default(),
            functions: Mutex::default(),
            launches: AtomicUsize::new(0),
        })
    }

    /// How many kernels this process has launched on it.
    pub fn launches(&self) -> usize {
        self.launches.load(Ordering::Relaxed)
    }

    /// The context must be current.
    fn function(&self, source: &Source, name: &'static CStr) -> Result<Handle> {
        let (driver, mut modules) = (&self.driver, lock(&self.modules));
        let key = (source.macros.clone(), source.threads);
        let module = modules.entry(key).or_default();
        if *module == 0 {
            let (code, _) = self.compiler.compile(source, self.capability)?;
            // SAFETY: this is a whole image from the compiler, which the driver copies.
            unsafe { driver.cuModuleLoadData(module, code.as_ptr())? };
        }
        let mut functions = lock(&self.functions);
        let function = functions.entry((*module, name)).or_default();
        if *function == 0 {
            // SAFETY: the module is loaded, and the name is a C string.
            unsafe {
                driver.cuModuleGetFunction(function, *module, name.as_ptr())?;
                driver.cuFuncSetAttribute(
                    *function,
                    MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    self.most_shared as i32,
                )?;
            }
        }
        Ok(*function)
    }

    /// Queues a kernel, and does not wait for it.
    ///
    /// # Safety
    /// `argument` must be laid out as the kernel's, and the stream must be one of this device. The
    /// memory that it names must be as the kernel needs it until the stream has passed the kernel.
    pub(crate) unsafe fn launch<T>(&self, launch: Launch, argument: &T) -> Result<()> {
        let (driver, arguments) = (&self.driver, [std::ptr::from_ref(argument).cast()]);
        let narrowed = |count| u32::try_from(count).unwrap_or(u32::MAX);
        let [across, down] = launch.blocks.map(narrowed);
        let (threads, shared) = (launch.source.threads as u32, launch.shared as u32);
        self.launches.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the context is never released, the driver copies the argument, and the caller
        // vouches for what that names.
        unsafe {
            driver.cuCtxPushCurrent_v2(self.context)?;
            let launched = self
                .function(launch.source, launch.name)
                .and_then(|function| {
                    let (stream, arguments) = (launch.stream, arguments.as_ptr());
                    driver.cuLaunchKernel(
                        function,
                        across,
                        down,
                        1,
                        threads,
                        1,
                        1,
                        shared,
                        stream,
                        arguments,
                        null_mut(),
                    )
                });
            driver.cuCtxPopCurrent_v2(&mut 0).and(launched)
        }
    }
}
