// A stand-in for NVIDIA's driver and compiler, which runs kernels on the CPU and on its memory.
//
// It is built with COMPILER, the command that builds a kernel with shim.h, and FOLDER, where those
// are kept. $STAND_IN_SHARED is the device's shared memory in KiB. With NVIDIA's headers included
// first, the compiler checks these functions against theirs.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "shim.h"

#ifndef CUDA_VERSION
using CUresult = int;
using CUdevice = int;
using CUdevice_attribute = int;
using CUfunction_attribute = int;
using nvrtcResult = int;
using CUcontext = struct CUctx_st*;
using CUmodule = struct CUmod_st*;
using CUfunction = struct CUfunc_st*;
using CUstream = struct CUstream_st*;
using nvrtcProgram = struct _nvrtcProgram*;
#endif

struct _nvrtcProgram { std::string source, path; };
struct CUfunc_st {
    void (*run)(Thread*, void*);
    unsigned most_shared = 48 << 10;
};

static thread_local int contexts;
static CUresult status(bool is_right) { return CUresult(!is_right); }
static int shared_limit() { return (getenv("STAND_IN_SHARED") ? atoi(getenv("STAND_IN_SHARED")) : 64) << 10; }

extern "C" {
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*, const char* const*) {
    *program = new _nvrtcProgram{source, ""};
    return {};
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
    std::string defines, &source = program->source;
    for (int at = 0; at < count; at++) {
        if (!strncmp(options[at], "-D", 2)) defines += std::string(" ") + options[at];
    }
    source += source.find("update(") == source.npos ? "KERNEL(forward) KERNEL(backward)" : "KERNEL(update)";
    std::string name = FOLDER "/" + std::to_string(std::hash<std::string>()(COMPILER + defines + source));
    program->path = name + ".so";
    if (!access(program->path.c_str(), F_OK)) return {};
    std::ofstream(name + ".cpp") << source;
    // A sanitizer is for this process alone.
    unsetenv("LD_PRELOAD");
    return nvrtcResult(system((COMPILER + defines + " '" + name + ".cpp' -o '" + program->path + "'").c_str()) != 0);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* size) { return *size = 1, nvrtcResult(); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char* log) { return *log = 0, nvrtcResult(); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return *size = program->path.size() + 1, nvrtcResult(); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) { return strcpy(code, program->path.c_str()), nvrtcResult(); }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, nvrtcResult(); }

CUresult cuInit(unsigned flags) { return status(flags == 0); }
CUresult cuDriverGetVersion(int* version) { return *version = 12080, status(true); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, status(ordinal == 0); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return *context = CUcontext(&contexts), status(true); }
CUresult cuCtxPushCurrent_v2(CUcontext context) { return contexts++, status(context); }
CUresult cuCtxPopCurrent_v2(CUcontext*) { return status(contexts-- > 0); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    *value = attribute == 75 ? 7 : attribute == 76 ? 5 : attribute == 97 ? shared_limit() : 0;
    return status(*value);
}

CUresult cuModuleLoadData(CUmodule* module, const void* path) {
    *module = CUmodule(dlopen(static_cast<const char*>(path), RTLD_NOW));
    return status(contexts && *module);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    *function = new CUfunc_st{decltype(CUfunc_st::run)(dlsym(module, (std::string("run_") + name).c_str()))};
    return status((*function)->run);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    function->most_shared = value;
    return status(attribute == 8 && value <= shared_limit());
}

CUresult cuLaunchKernel(CUfunction function, unsigned across, unsigned down, unsigned deep, unsigned threads, unsigned rows,
                        unsigned layers, unsigned bytes, CUstream, void** arguments, void** extra) {
    bool is_shaped = across && down && deep * rows * layers == 1 && threads && threads <= 1024 && threads % 32 == 0;
    if (!contexts || extra || !is_shaped || bytes > function->most_shared) return status(false);
    for (unsigned block = 0; block < across * down; block++) {
        // Exactly as much as was asked for, and no number until it is written.
        std::vector<float4> shared(bytes / sizeof(float4), {NAN, NAN, NAN, NAN});
        std::vector<Warp> warps(threads / 32);
        std::vector<std::jthread> running;
        pthread_barrier_t barrier;
        pthread_barrier_init(&barrier, nullptr, threads);
        for (Warp& warp : warps) pthread_barrier_init(&warp.barrier, nullptr, 32);
        for (unsigned index = 0; index < threads; index++) {
            Thread thread{{index, 0}, {block % across, block / across}, {across, down}, &barrier, &warps[index / 32], shared.data(), 0};
            running.emplace_back([=]() mutable { function->run(&thread, arguments[0]); });
        }
        running.clear();
    }
    return status(true);
}
}
