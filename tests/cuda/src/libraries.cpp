// The calls of cuBLASLt and cuDNN that the runtime makes, as plain loops that refuse what NVIDIA's manuals rule out.
// Beyond those, they refuse to be recorded before they have run, and have no algorithm for some rarer forms.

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
int queue_call(Stream* stream, bool& has_run, Address workspace, std::size_t bytes, std::function<void()> work) {
    if (!current() || bytes < WORKSPACE || owner(workspace, bytes) != current() || workspace % 256 != 0) return INVALID;
    if (is_recording(stream) && !has_run) return UNSUPPORTED;
    has_run = true, ++counts.kernels;
    return queue(stream, [=] { std::memset(on_host(workspace), 0xFF, bytes), work(); });
}

template <class T>
int set(T& field, const void* value, std::size_t bytes) {
    return bytes == sizeof field ? std::memcpy(&field, value, bytes), 0 : INVALID;
}

struct Layout {
    Type type;
    std::int64_t rows, columns, between_columns, between_matrices = 0;
    std::int32_t batch = 1;

    std::int64_t span() const { return (batch - 1) * between_matrices + (columns - 1) * between_columns + rows; }
    std::int64_t at(int matrix, std::int64_t row, std::int64_t column, bool transposed = false) const {
        return matrix * between_matrices + (transposed ? column + row * between_columns : row + column * between_columns);
    }
};

struct Matmul {
    bool is_tf32, has_run = false;
    std::int32_t transposes[2] = {};
    std::uint32_t epilogue = 1;
    Address bias = 0;

    // 0 if the shapes do not fit.
    std::int64_t depth(const Layout& a, const Layout& b, const Layout& d) const {
        const auto [m, k] = transposes[0] ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
        const auto [l, n] = transposes[1] ? std::pair(b.columns, b.rows) : std::pair(b.rows, b.columns);
        const bool types_fit = a.type == b.type && (d.type == a.type || d.type == F32) && (!is_tf32 || a.type == F32);
        return types_fit && k == l && m == d.rows && n == d.columns && a.batch == d.batch && b.batch == d.batch ? k : 0;
    }
};

struct Choice {
    std::uint64_t algorithm[8];
    std::size_t workspace;
    int status;
    float waves;
    int reserved[4];
};

struct Image {
    bool channels_last;
    Type type;
    int n, c, h, w;

    std::int64_t count() const { return std::int64_t(n) * c * h * w; }
    std::int64_t at(std::int64_t image, int channel, int y, int x) const {
        return channels_last ? ((image * h + y) * w + x) * c + channel : ((image * c + channel) * h + y) * w + x;
    }
};

struct Convolution {
    int pads[2], strides[2], dilations[2], groups = 1, math = 0;
    bool has_run = false;

    int check(const Image& x, const Image& w, const Image& y, int algorithm) const {
        const auto size = [&](int i, int pixels, int taps) { return 1 + (pixels + 2 * pads[i] - (taps - 1) * dilations[i] - 1) / strides[i]; };
        const bool are_alike = x.type == w.type && x.type == y.type && x.channels_last == w.channels_last && x.channels_last == y.channels_last;
        const bool fit = x.c == w.c * groups && y.c == w.n && y.n == x.n && y.h == size(0, x.h, w.h) && y.w == size(1, x.w, w.w);
        return !are_alike || !fit ? INVALID : algorithm == 0 || (algorithm == 1 && dilations[0] == 1) ? 0 : UNSUPPORTED;
    }

    double sum(const Image& of_x, Elements x, const Image& of_w, Elements w, int image, int filter, int row, int column) const {
        const int first = filter / (of_w.n / groups) * of_w.c;
        double sum = 0;
        for (int i = 0; i < of_w.h; ++i) {
            for (int j = 0; j < of_w.w; ++j) {
                const int y = row * strides[0] - pads[0] + i * dilations[0], at = column * strides[1] - pads[1] + j * dilations[1];
                for (int c = 0; c < of_w.c && y >= 0 && y < of_x.h && at >= 0 && at < of_x.w; ++c) {
                    sum += double(x.get(of_x.at(image, first + c, y, at), math != 3)) * w.get(of_w.at(filter, c, i, j), math != 3);
                }
            }
        }
        return sum;
    }
};

int describe_image(Image* image, int format, int type, int n, int c, int h, int w) {
    if (format > 1 || (type != 0 && type != 2 && type != 9) || std::min({n, c, h, w}) < 1) return INVALID;
    return *image = {format == 1, type == 0 ? F32 : type == 2 ? F16 : BF16, n, c, h, w}, 0;
}

}  // namespace

extern "C" {

const char* cublasLtGetStatusString(int) { return "the stand-in refuses this"; }
int cublasLtCreate(Gpu** handle) { return (*handle = current()) ? 0 : INVALID; }
int cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, 0; }
int cublasLtMatmulDescDestroy(Matmul* matmul) { return delete matmul, 0; }
int cublasLtMatmulPreferenceCreate(void** wish) { return *wish = GPUS, 0; }
int cublasLtMatmulPreferenceDestroy(void*) { return 0; }

int cublasLtMatmulPreferenceSetAttribute(void*, int attribute, const void*, std::size_t bytes) {
    return bytes == (attribute == 1 ? 8 : 4) ? 0 : INVALID;
}

int cublasLtMatrixLayoutCreate(Layout** layout, int type, std::int64_t rows, std::int64_t columns, std::int64_t between) {
    if ((type != 0 && type != 2 && type != 14) || rows < 1 || columns < 1 || between < rows) return INVALID;
    return *layout = new Layout{type == 0 ? F32 : type == 2 ? F16 : BF16, rows, columns, between}, 0;
}

int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, std::size_t bytes) {
    return attribute == 5 ? set(layout->batch, value, bytes) : attribute == 6 ? set(layout->between_matrices, value, bytes) : INVALID;
}

int cublasLtMatmulDescCreate(Matmul** matmul, int compute, int scale) {
    return (compute == 68 || compute == 77) && scale == 0 ? *matmul = new Matmul{compute == 77}, 0 : INVALID;
}

int cublasLtMatmulDescSetAttribute(Matmul* matmul, int attribute, const void* value, std::size_t bytes) {
    if (attribute == 3 || attribute == 4) return set(matmul->transposes[attribute - 3], value, bytes);
    return attribute == 7 ? set(matmul->epilogue, value, bytes) : attribute == 8 ? set(matmul->bias, value, bytes) : INVALID;
}

int cublasLtMatmulAlgoGetHeuristic(Gpu* handle, Matmul* matmul, Layout* a, Layout* b, Layout*, Layout* d, void*, int,
                                   Choice* choice, int* count) {
    if (handle != current() || matmul->depth(*a, *b, *d) == 0) return INVALID;
    return *choice = {{1}, WORKSPACE}, *count = matmul->epilogue == 1 || d->batch == 1, 0;
}

int cublasLtMatmul(Gpu* handle, Matmul* matmul, const float* alpha, Address at_a, Layout* of_a, Address at_b, Layout* of_b,
                   const float* beta, Address at_c, Layout* of_c, Address at_d, Layout* of_d, const std::uint64_t* algorithm,
                   Address workspace, std::size_t bytes, Stream* stream) {
    const Elements a(at_a, of_a->type, of_a->span()), b(at_b, of_b->type, of_b->span()), d(at_d, of_d->type, of_d->span());
    const Elements bias(matmul->bias, of_d->type, of_d->rows);
    const bool has_bias = matmul->epilogue == 4, are_there = a.start && b.start && d.start && (bias.start || !has_bias);
    if (handle != current() || !are_there || at_c != at_d || of_c != of_d || *alpha != 1 || *algorithm != 1) return INVALID;
    return queue_call(stream, matmul->has_run, workspace, bytes, [=, it = *matmul, A = *of_a, B = *of_b, D = *of_d, beta = *beta] {
        const std::int64_t depth = it.depth(A, B, D);
        for (std::int64_t index = 0; index < D.batch * D.rows * D.columns; ++index) {
            const std::int64_t row = index % D.rows, column = index / D.rows % D.columns, matrix = index / D.rows / D.columns;
            double sum = (beta == 0 ? 0 : beta * d.get(D.at(matrix, row, column))) + (has_bias ? bias.get(row) : 0);
            for (std::int64_t term = 0; term < depth; ++term) {
                sum += double(a.get(A.at(matrix, row, term, it.transposes[0]), it.is_tf32)) *
                       b.get(B.at(matrix, term, column, it.transposes[1]), it.is_tf32);
            }
            d.set(D.at(matrix, row, column), sum);
        }
    });
}

const char* cudnnGetErrorString(int) { return "the stand-in refuses this"; }
int cudnnCreate(Stream*** handle) { return current() ? *handle = new Stream*(), 0 : INVALID; }
int cudnnSetStream(Stream** handle, Stream* stream) { return *handle = stream, 0; }
int cudnnCreateTensorDescriptor(Image** image) { return *image = new Image, 0; }
int cudnnCreateFilterDescriptor(Image** image) { return *image = new Image, 0; }
int cudnnCreateConvolutionDescriptor(Convolution** own) { return *own = new Convolution, 0; }
int cudnnDestroyTensorDescriptor(Image* image) { return delete image, 0; }
int cudnnDestroyFilterDescriptor(Image* image) { return delete image, 0; }
int cudnnDestroyConvolutionDescriptor(Convolution* own) { return delete own, 0; }
int cudnnSetConvolutionGroupCount(Convolution* own, int groups) { return own->groups = groups, 0; }
int cudnnSetConvolutionMathType(Convolution* own, int math) { return own->math = math, 0; }

int cudnnSetTensor4dDescriptor(Image* image, int format, int type, int n, int c, int h, int w) {
    return describe_image(image, format, type, n, c, h, w);
}

int cudnnSetFilter4dDescriptor(Image* image, int type, int format, int k, int c, int h, int w) {
    return describe_image(image, format, type, k, c, h, w);
}

int cudnnSetConvolution2dDescriptor(Convolution* own, int top, int left, int down, int across, int tall, int wide, int mode, int sums) {
    return mode == 1 && sums == 0 ? *own = {{top, left}, {down, across}, {tall, wide}}, 0 : INVALID;
}

int cudnnGetConvolutionForwardWorkspaceSize(Stream**, Image* x, Image* w, Convolution* own, Image* y, int algorithm, std::size_t* bytes) {
    return *bytes = WORKSPACE, own->check(*x, *w, *y, algorithm);
}

int cudnnConvolutionForward(Stream** handle, const float* alpha, Image* of_x, Address at_x, Image* of_w, Address at_w,
                            Convolution* own, int algorithm, Address workspace, std::size_t bytes, const float* beta,
                            Image* of_y, Address at_y) {
    const Elements x(at_x, of_x->type, of_x->count()), w(at_w, of_w->type, of_w->count()), y(at_y, of_y->type, of_y->count());
    if (!x.start || !w.start || !y.start || *alpha != 1 || *beta != 0 || own->check(*of_x, *of_w, *of_y, algorithm)) return INVALID;
    return queue_call(*handle, own->has_run, workspace, bytes, [=, it = *own, X = *of_x, W = *of_w, Y = *of_y] {
        for (std::int64_t index = 0; index < Y.count(); ++index) {
            const int column = index % Y.w, row = index / Y.w % Y.h, filter = index / Y.w / Y.h % Y.c, image = index / Y.w / Y.h / Y.c;
            y.set(Y.at(image, filter, row, column), it.sum(X, x, W, w, image, filter, row, column));
        }
    });
}
}
