//! NVIDIA's shared libraries, loaded at run time.

use std::ffi::OsString;
use std::sync::LazyLock;

use libloading::Library;

/// What went wrong, as a sentence without its subject.
pub(crate) type Result<T> = std::result::Result<T, String>;

/// The stand-in for both libraries that `host/build` makes, if this variable names one.
static ON_HOST: LazyLock<Option<OsString>> =
    LazyLock::new(|| std::env::var_os("REFRAIN_CUDA_ON_HOST"));

/// Whether the kernels run on the CPU and its memory, to be checked without a GPU.
pub fn is_on_host() -> bool {
    ON_HOST.is_some()
}

/// The first of `names` that loads. It is never unloaded.
pub(crate) fn open(names: Vec<String>) -> Result<&'static Library> {
    let names = ON_HOST.clone().map_or_else(
        || names.into_iter().map(OsString::from).collect(),
        |path| vec![path],
    );
    // SAFETY: these are NVIDIA's libraries or their stand-in, which are sound to initialise.
    let found = names
        .iter()
        .find_map(|name| unsafe { Library::new(name) }.ok());
    let found = found.ok_or_else(|| format!("none of {names:?} could be loaded"))?;
    Ok(Box::leak(Box::new(found)))
}

/// A struct of a library's functions, each of which turns a status other than 0 into an error.
macro_rules! functions {
    ($api:ident: $($name:ident($($argument:ident: $kind:ty),*);)*) => {
        #[expect(non_snake_case)]
        struct $api {
            $($name: unsafe extern "C" fn($($kind),*) -> i32,)*
        }

        #[expect(non_snake_case)]
        #[allow(clippy::too_many_arguments)]
        impl $api {
            fn new(library: &'static libloading::Library) -> Result<Self> {
                // SAFETY: each has the signature in NVIDIA's header, and the library stays loaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes()).map_err(|error| error.to_string())?,)*
                    })
                }
            }

            $(unsafe fn $name(&self, $($argument: $kind),*) -> Result<()> {
                // SAFETY: the caller keeps the function's contract.
                match unsafe { (self.$name)($($argument),*) } {
                    0 => Ok(()),
                    status => Err(format!("{} gave error {status}", stringify!($name))),
                }
            })*
        }
    };
}
pub(crate) use functions;
