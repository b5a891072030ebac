// The calls of cuBLASLt that the runtime makes.

namespace {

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
    bool is_tf32;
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
    const Elements c(at_c, of_c->type, of_c->span()), bias(matmul->bias, of_d->type, of_d->rows);
    const bool has_bias = matmul->epilogue & 4, are_there = a.start && b.start && c.start && d.start && (bias.start || !has_bias);
    if (handle != current() || !are_there || of_d->batch > 65535 || of_c != of_d || *alpha != 1 || *algorithm != 1) return INVALID;
    return queue_call(stream, workspace, bytes, [=, it = *matmul, A = *of_a, B = *of_b, D = *of_d, beta = *beta] {
        const std::int64_t depth = it.depth(A, B, D);
        for (std::int64_t index = 0; index < D.batch * D.rows * D.columns; ++index) {
            const std::int64_t row = index % D.rows, column = index / D.rows % D.columns, matrix = index / D.rows / D.columns;
            float sum = 0;
            for (std::int64_t term = 0; term < depth; ++term) {
                sum += a.get(A.at(matrix, row, term, it.transposes[0]), it.is_tf32) *
                       b.get(B.at(matrix, term, column, it.transposes[1]), it.is_tf32);
            }
            sum += (beta == 0 ? 0 : beta * c.get(D.at(matrix, row, column))) + (has_bias ? bias.get(row) : 0);
            d.set(D.at(matrix, row, column), sum);
        }
    });
}
}
