// What the stand-ins for cuBLASLt and cuDNN share. Those are plain loops that refuse what NVIDIA's manuals rule out, and
// have no algorithm for some rarer forms. They add their terms one after another in `float`, which is the worst that a
// GPU may do.

namespace {

enum Type { F32, F16, BF16 };

// A tensor on the current GPU, or none if its address is unaligned or it does not lie there whole.
struct Elements {
    char* start;
    Type type;

    Elements(Address address, Type type, std::int64_t count) : type(type) {
        const bool is_there = owner(address, count * (type == F32 ? 4 : 2)) == current() && address % 16 == 0;
        start = is_there ? static_cast<char*>(on_host(address)) : nullptr;
    }

    // TF32 has 10 bits after the point.
    float get(std::int64_t at, bool as_tf32 = false) const {
        if (type == F32) return __uint_as_float(reinterpret_cast<unsigned*>(start)[at] & (as_tf32 ? 0xFFFFE000 : ~0u));
        const unsigned short bits = reinterpret_cast<unsigned short*>(start)[at];
        return type == F16 ? half_to_float(bits) : __uint_as_float(unsigned(bits) << 16);
    }

    void set(std::int64_t at, float value) const {
        const unsigned bits = __float_as_uint(value), rounded = value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
        if (type == F32) reinterpret_cast<float*>(start)[at] = value;
        else reinterpret_cast<unsigned short*>(start)[at] = type == F16 ? float_to_half(value) : rounded;
    }
};

constexpr std::size_t WORKSPACE = 1000;
constexpr int INVALID = 7, UNSUPPORTED = 15;

// Queues work that first overwrites its workspace.
int queue_call(Stream* stream, Address workspace, std::size_t bytes, std::function<void()> work) {
    if (!current() || bytes < WORKSPACE || owner(workspace, bytes) != current() || workspace % 256 != 0) return INVALID;
    ++counts.kernels;
    return queue(stream, [=] { std::memset(on_host(workspace), 0xFF, bytes), work(); });
}

float relu(float value) { return value < 0 ? 0 : value; }

}  // namespace
