// What the generated kernels need of CUDA C++, on a CPU. `blocks.cpp` runs each thread as a fiber.

#include <cmath>
#include <cstddef>
#include <cstring>

struct Dimension { unsigned x; };

// The running thread.
struct Place { Dimension thread, block, threads; };
extern __thread Place running;

void wait_for_block();
unsigned take_from_lane(unsigned offered, unsigned lane);

// What the driver finds beside a kernel's symbol.
struct Kernel {
    void (*run)(const void* parameter);
    std::size_t parameter_bytes;
    unsigned most_threads;
};

template <class Parameter>
Kernel describe(void (*run)(const Parameter&), unsigned most_threads) {
    return {reinterpret_cast<void (*)(const void*)>(run), sizeof(Parameter), most_threads};
}

#define DESCRIBE(symbol, most_threads) extern "C" const Kernel symbol##_kernel = describe(symbol, most_threads);

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __grid_constant__ &
#define __shared__ static __thread
#define threadIdx running.thread
#define blockIdx running.block
#define blockDim running.threads
#define __syncthreads wait_for_block
#define __shfl_sync(whole_warp, value, lane) take_from_lane(value, lane)
#define __shfl_xor_sync(whole_warp, value, distance) \
    __uint_as_float(take_from_lane(__float_as_uint(value), (threadIdx.x ^ (distance)) % 32))
#define atomicCAS __sync_val_compare_and_swap
#define atomicAdd __sync_fetch_and_add
#define atomicMax(at, value) (*(at) = *(at) > (value) ? *(at) : (value))
#define __fdividef quick_quotient
#define __clz __builtin_clz

// The alignment is checked on each access.
struct alignas(16) uint4 { unsigned x, y, z, w; };

inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

// On a GPU these are single instructions.
inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short float_to_half(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }
inline float quick_exp2(float x) { return x < -126.0f ? 0.0f : exp2f(x); }
inline float quick_quotient(float a, float b) { return nextafterf(a / b, a / b * 2); }
