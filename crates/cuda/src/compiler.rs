//! Compiling a kernel with NVRTC, which comes with the toolkit and with PyTorch.

use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};

use crate::library::{Result, functions, open};

type Program = *mut c_void;
type Texts = *const *const c_char;

functions! { Nvrtc:
    nvrtcCreateProgram(program: *mut Program, source: *const c_char, name: *const c_char, count: i32, headers: Texts, names: Texts);
    nvrtcCompileProgram(program: Program, count: i32, options: Texts);
    nvrtcGetProgramLogSize(program: Program, size: *mut usize);
    nvrtcGetProgramLog(program: Program, log: *mut u8);
    nvrtcGetCUBINSize(program: Program, size: *mut usize);
    nvrtcGetCUBIN(program: Program, code: *mut u8);
    nvrtcDestroyProgram(program: *mut Program);
}

/// Some kernels, and what their macros are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub text: &'static str,
    pub threads: usize,
    /// The others than `THREADS`, as `NAME=VALUE` with spaces between.
    pub macros: String,
}

impl Source {
    /// That of an optimiser's step.
    #[cfg(any(test, feature = "candle"))]
    pub fn update() -> Self {
        Self {
            text: include_str!("../kernels/update.cu"),
            threads: 256,
            macros: String::new(),
        }
    }
}

pub(crate) struct Compiler(Nvrtc);

impl Compiler {
    /// The newest whose code a driver of this `major` version loads.
    pub fn load(major: i32) -> Result<Self> {
        let name = |major| match (cfg!(windows), major) {
            (true, 11) => "nvrtc64_112_0.dll".into(),
            (true, _) => format!("nvrtc64_{major}0_0.dll"),
            (false, 11) => "libnvrtc.so.11.2".into(),
            (false, _) => format!("libnvrtc.so.{major}"),
        };
        Nvrtc::new(open((11..=major).rev().map(name).collect())?).map(Self)
    }

    /// The machine code for a compute `capability` such as 75, and what ptxas says of it.
    pub fn compile(&self, source: &Source, capability: i32) -> Result<(Vec<u8>, String)> {
        let (macros, threads) = (source.macros.split_whitespace(), source.threads);
        let options = format!(
            "-std=c++17 -default-device -arch=sm_{capability} --ptxas-options=-v -DTHREADS={threads}"
        ) + &String::from_iter(macros.map(|own| format!(" -D{own}")));
        let text = |text: &str| CString::new(text).expect("no source has a zero byte");
        let options = Vec::from_iter(options.split(' ').map(text));
        let pointers = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        let (api, source, mut program, mut size) = (&self.0, text(source.text), null_mut(), 0);
        // SAFETY: the texts outlive the program, and each buffer has the size that NVRTC asks for.
        unsafe {
            api.nvrtcCreateProgram(&mut program, source.as_ptr(), null(), 0, null(), null())?;
            let compiled =
                api.nvrtcCompileProgram(program, pointers.len() as i32, pointers.as_ptr());
            api.nvrtcGetProgramLogSize(program, &mut size)?;
            let mut log = vec![0; size];
            api.nvrtcGetProgramLog(program, log.as_mut_ptr())?;
            let log = String::from_utf8_lossy(&log)
                .trim_end_matches('\0')
                .to_owned();
            compiled.map_err(|error| format!("{error}: {log}"))?;
            api.nvrtcGetCUBINSize(program, &mut size)?;
            let mut code = vec![0; size];
            api.nvrtcGetCUBIN(program, code.as_mut_ptr())?;
            api.nvrtcDestroyProgram(&mut program)?;
            Ok((code, log))
        }
    }
}
