// The other calls of the CUDA driver that the runtime makes, as strict as they may be:
//
// - A device address cannot be used on the host, as it has its GPU's number in its top bits.
// - New memory holds NaN.
// - Every call needs the right context to be current.

#include <dlfcn.h>

#include <map>
#include <string>

namespace {

constexpr std::size_t CAPACITY = std::size_t{8} << 30;

struct Function {
    Gpu* gpu;
    const Kernel* kernel;
};

constexpr Address FIRST_TAG = 0x0DE0, UNTAGGED = (Address{1} << 48) - 1;
std::mutex allocations_lock;
std::map<Address, std::size_t> allocations;

// The GPU that has all these bytes.
Gpu* owner(Address address, std::size_t bytes) {
    const std::lock_guard guard(allocations_lock);
    auto found = allocations.upper_bound(address);
    if (found == allocations.begin()) return nullptr;
    --found;
    return address + bytes <= found->first + found->second ? GPUS + ((address >> 48) - FIRST_TAG) : nullptr;
}

void* on_host(Address address) { return reinterpret_cast<void*>(address & UNTAGGED); }
bool is_valid(Address address, std::size_t bytes) { return address <= UNTAGGED || owner(address, bytes); }

}  // namespace

extern "C" {

Status cuInit(unsigned) { return OK; }
Status cuDriverGetVersion(int* version) { return *version = 12080, OK; }
Status cuDeviceGetCount(int* count) { return *count = std::size(GPUS), OK; }
Status cuDeviceGet(int* device, int id) { return *device = id, OK; }
Status cuDevicePrimaryCtxRetain(Gpu** context, int device) { return *context = GPUS + device, OK; }
Status cuCtxPushCurrent_v2(Gpu* context) { return contexts.push_back(context), OK; }
Status cuCtxPopCurrent_v2(Gpu** context) { return *context = current(), contexts.pop_back(), OK; }

Status cuGetErrorString(Status status, const char** text) {
    return *text = status == NO_MEMORY ? "out of memory" : "the stand-in refuses this", OK;
}

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
    constexpr int MAJOR = 75, MINOR = 76;
    if (attribute != MAJOR && attribute != MINOR) return BAD_VALUE;
    return *value = attribute == MAJOR ? GPUS[device].major : GPUS[device].minor, OK;
}

Status cuPointerGetAttribute(int* device, int attribute, Address address) {
    constexpr int DEVICE_ORDINAL = 9;
    const Gpu* gpu = owner(address, 1);
    if (!gpu || attribute != DEVICE_ORDINAL) return BAD_VALUE;
    return *device = gpu - GPUS, OK;
}

Status cuMemAlloc_v2(Address* start, std::size_t bytes) {
    if (!current()) return BAD_CONTEXT;
    if (bytes == 0) return BAD_VALUE;
    void* memory;
    if (bytes > CAPACITY || posix_memalign(&memory, 256, bytes) != 0) return NO_MEMORY;
    *start = Address(std::memset(memory, 0xFF, bytes)) | (FIRST_TAG + (current() - GPUS)) << 48;
    ++counts.allocations;
    const std::lock_guard guard(allocations_lock);
    return allocations[*start] = bytes, OK;
}

Status cuMemHostAlloc(void** start, std::size_t bytes, unsigned) {
    return !current() ? BAD_CONTEXT : posix_memalign(start, 4096, bytes) == 0 ? OK : NO_MEMORY;
}

Status cuMemFree_v2(Address start) {
    const std::lock_guard guard(allocations_lock);
    if (!allocations.erase(start)) return BAD_VALUE;
    return std::free(on_host(start)), OK;
}

Status cuMemsetD8Async(Address start, unsigned char byte, std::size_t bytes, Stream* stream) {
    if (!owner(start, bytes)) return BAD_VALUE;
    return queue(stream, [=] { std::memset(on_host(start), byte, bytes); });
}

Status cuMemcpyAsync(Address to, Address from, std::size_t bytes, Stream* stream) {
    if (!is_valid(to, bytes) || !is_valid(from, bytes)) return BAD_VALUE;
    return queue(stream, [=] { std::memcpy(on_host(to), on_host(from), bytes); });
}

// The kernels come from libraries that are already loaded, so the image is only checked for its kind.
Status cuModuleLoadData(Gpu** module, const char* image) {
    if (!current()) return BAD_CONTEXT;
    const bool fits = current() == GPUS ? std::memcmp(image, "\177ELF", 4) == 0 : !!std::strstr(image, ".target sm_");
    return *module = current(), fits ? OK : BAD_IMAGE;
}

Status cuModuleGetFunction(Function** function, Gpu* module, const char* symbol) {
    static std::mutex lock;
    static std::map<std::pair<Gpu*, void*>, Function> functions;
    void* kernel = dlsym(RTLD_DEFAULT, (std::string(symbol) + "_kernel").c_str());
    if (!kernel) return UNKNOWN;
    const std::lock_guard guard(lock);
    *function = &functions.try_emplace({module, kernel}, Function{module, static_cast<Kernel*>(kernel)}).first->second;
    return OK;
}

struct Launch {
    unsigned grid[3], block[3], shared_bytes;
    Stream* stream;
    void* attributes;
    unsigned attribute_count;
};

Status cuLaunchKernelEx(const Launch* launch, Function* function, void** parameters, void**) {
    const unsigned blocks = launch->grid[0], threads = launch->block[0];
    const Kernel& kernel = *function->kernel;
    if (function->gpu != current()) return BAD_HANDLE;
    if (blocks == 0 || threads == 0 || threads > kernel.most_threads || threads % WARP != 0) return BAD_VALUE;
    const Address* first = static_cast<Address*>(parameters[0]);
    std::vector<Address> words(first, first + kernel.parameter_bytes / sizeof(Address));
    for (Address& word : words) word = owner(word, 0) == current() ? word & UNTAGGED : word;
    ++counts.kernels;
    return queue(launch->stream, [=, &kernel] { run_grid(kernel, blocks, threads, words.data()); });
}
}
