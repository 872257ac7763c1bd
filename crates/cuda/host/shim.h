// What the kernels use of CUDA, for a CPU. Each thread of a block is a thread of the system, so the
// sanitizers see a missing barrier or a stray index as they would in any program.

#include <math.h>
#include <pthread.h>

struct Index { unsigned x, y; };
struct alignas(16) float4 { float x, y, z, w; };

struct Warp {
    pthread_barrier_t barrier;
    float values[2][32];
};

struct Thread {
    Index thread, block, grid;
    pthread_barrier_t* barrier;
    Warp* warp;
    float4* shared;
    unsigned shuffles;
};

#ifdef THREADS
static thread_local Thread* own_thread;

// The driver calls this on each thread. It finds the argument's type from the kernel's.
#define KERNEL(name)                                                                               \
    extern "C" void run_##name(Thread* thread, void* argument) {                                   \
        own_thread = thread;                                                                       \
        [&]<class T>(void (*kernel)(T)) { kernel(*static_cast<T*>(argument)); }(name);             \
    }

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __expf expf
#define __fdividef(a, b) ((a) / (b))
#define __ldg(address) (*(address))
#define __syncthreads() pthread_barrier_wait(own_thread->barrier)
#define threadIdx own_thread->thread
#define blockIdx own_thread->block
#define gridDim own_thread->grid
#define SHARED_MEMORY own_thread->shared

// Two sets of values are used in turn, so one meeting is enough.
inline float __shfl_xor_sync(unsigned, float value, int distance) {
    float* values = own_thread->warp->values[own_thread->shuffles++ % 2];
    values[threadIdx.x % 32] = value;
    pthread_barrier_wait(&own_thread->warp->barrier);
    return values[threadIdx.x % 32 ^ distance];
}
#endif
