// The calls of cuDNN's graph interface that the runtime makes. Attributes go by their numbers in `cudnn_graph.h`.

namespace {

enum Kind { CONFIG = 3, HEURISTICS = 4, PLAN = 5, GRAPH = 15 };

// What the heuristics offer, best first. The first two give wrong results, and the third has no plan.
enum Engine { WINOGRAD, UNSTEADY, UNPLANNED, TENSOR_CORES, PLAIN, ENGINES };
const std::vector<int> NOTES[ENGINES] = {{5, 6}, {4}, {}, {0}, {9}};

struct Descriptor {
    int kind;
    // Each value has been widened to 64 bits.
    std::map<int, std::vector<std::int64_t>> attributes;
    bool is_final = false;
    int engine = 0;
    // A copy, since work may outlive the descriptors.
    std::shared_ptr<const struct Convolution> convolution;

    std::int64_t value(int name, int index = 0) const { return attributes.at(name).at(index); }
    const Descriptor& inner(int name, int index = 0) const { return *reinterpret_cast<Descriptor*>(value(name, index)); }
};

struct Image {
    Type type;
    std::int64_t id, n, c, h, w;
    std::vector<std::int64_t> strides;
    bool is_virtual;

    Image(const Descriptor& it)
        : type(it.value(901) == 0 ? F32 : it.value(901) == 2 ? F16 : BF16), id(it.value(906)), n(it.value(902, 0)), c(it.value(902, 1)),
          h(it.value(902, 2)), w(it.value(902, 3)), strides(it.attributes.at(903)), is_virtual(it.value(907)) {}

    std::int64_t count() const { return n * c * h * w; }
    std::int64_t at(std::int64_t image, std::int64_t channel, std::int64_t y, std::int64_t x) const {
        return image % n * strides[0] + channel * strides[1] + y % h * strides[2] + x % w * strides[3];
    }
};

struct Convolution {
    Image x, w, y;
    Descriptor window;
    bool adds_to_y, has_relu = false, is_valid = true;
    std::vector<Image> addends;

    Convolution(const Descriptor& graph, const Descriptor& first)
        : x(first.inner(704)), w(first.inner(703)), y(first.inner(705)), window(first.inner(702)), adds_to_y(first.value(701)) {
        for (std::size_t step = 1; step < graph.attributes.at(801).size(); ++step) {
            const Descriptor& next = graph.inner(801, step);
            is_valid &= y.is_virtual && Image(next.inner(751)).id == y.id && !has_relu && !adds_to_y;
            has_relu = next.inner(750).value(0) == 100;
            if (!has_relu) addends.push_back(next.inner(752));
            y = next.inner(753);
        }
        const auto size = [&](int i, int pixels, int taps) {
            return 1 + (pixels + 2 * window.value(105, i) - (taps - 1) * window.value(102, i) - 1) / window.value(103, i);
        };
        is_valid &= !y.is_virtual && x.type == w.type && x.type == y.type && x.c % w.c == 0 && y.c == w.n && y.n == x.n;
        is_valid &= y.h == size(0, x.h, w.h) && y.w == size(1, x.w, w.w) && std::max(x.count(), y.count()) < std::int64_t{1} << 31;
    }

    // The quick heuristic knows no dilation, and nothing fuses with groups.
    bool has_engines(int mode) const { return (mode == 2 || window.value(102) == 1) && (x.c == w.c || (addends.empty() && !has_relu)); }

    float sum(Elements pixels, Elements weights, bool as_tf32, int image, int filter, int row, int column) const {
        const int first = filter / (w.n / (x.c / w.c)) * w.c;
        float sum = 0;
        for (int i = 0; i < w.h; ++i) {
            for (int j = 0; j < w.w; ++j) {
                const int down = row * window.value(103, 0) - window.value(105, 0) + i * window.value(102, 0);
                const int across = column * window.value(103, 1) - window.value(105, 1) + j * window.value(102, 1);
                if (down < 0 || down >= x.h || across < 0 || across >= x.w) continue;
                const std::int64_t pixel = x.at(image, first, down, across), weight = w.at(filter, 0, i, j);
                for (int c = 0; c < w.c; ++c) {
                    sum += pixels.get(pixel + c * x.strides[1], as_tf32) * weights.get(weight + c * w.strides[1], as_tf32);
                }
            }
        }
        return sum;
    }
};

std::size_t size_of(int tag) { return tag == 2 ? 1 : tag == 0 || tag == 3 || tag == 6 || tag == 15 ? 8 : 4; }

}  // namespace

extern "C" {

const char* cudnnGetErrorString(int) { return "the stand-in refuses this"; }
int cudnnCreate(Stream*** handle) { return current() ? *handle = new Stream*(), 0 : INVALID; }
int cudnnSetStream(Stream** handle, Stream* stream) { return *handle = stream, 0; }
int cudnnBackendCreateDescriptor(int kind, Descriptor** made) { return *made = new Descriptor{kind}, 0; }
int cudnnBackendDestroyDescriptor(Descriptor* it) { return delete it, 0; }

int cudnnBackendSetAttribute(Descriptor* it, int name, int tag, std::int64_t count, const char* values) {
    std::vector<std::int64_t>& own = it->attributes[name] = std::vector<std::int64_t>(count);
    for (std::int64_t i = 0; i < count; ++i) {
        std::memcpy(&own[i], values + i * size_of(tag), size_of(tag));
        if (tag == 15 && !it->inner(name, i).is_final) return INVALID;
    }
    return it->is_final ? INVALID : 0;
}

int cudnnBackendFinalize(Descriptor* it) {
    if (it->kind == GRAPH) it->convolution = std::make_shared<Convolution>(*it, it->inner(801));
    if (it->kind == HEURISTICS) it->convolution = it->inner(201).convolution;
    if (it->kind == PLAN) it->convolution = it->inner(401).convolution, it->engine = it->inner(401).engine;
    if (it->convolution && (!current() || !it->convolution->is_valid)) return INVALID;
    return it->engine == UNPLANNED ? UNSUPPORTED : (it->is_final = true, 0);
}

int cudnnBackendGetAttribute(Descriptor* it, int name, int, std::int64_t room, std::int64_t* count, void* values) {
    Descriptor** inner = static_cast<Descriptor**>(values);
    if (!it->is_final || room < (name == 202 || name == 1303 ? ENGINES : 1)) return INVALID;
    *count = name == 202 ? it->convolution->has_engines(it->value(200)) * ENGINES : name == 1303 ? NOTES[it->engine].size() : 1;
    for (int i = 0; i < *count; ++i) {
        if (name == 202) *inner[i] = {CONFIG, {}, true, i, it->convolution};
        else if (name == 300) inner[i]->engine = it->engine, inner[i]->is_final = true;
        else if (name == 402) *static_cast<std::int64_t*>(values) = WORKSPACE;
        else if (name == 1303) static_cast<int*>(values)[i] = NOTES[it->engine][i];
        else return INVALID;
    }
    return 0;
}

int cudnnBackendExecute(Stream** handle, Descriptor* plan, Descriptor* pack) {
    const auto it = plan->convolution;
    const auto& ids = pack->attributes.at(1000);
    std::vector<Elements> operands;
    std::vector<Image> images = {it->x, it->w, it->y};
    images.insert(images.end(), it->addends.begin(), it->addends.end());
    for (const Image& image : images) {
        operands.emplace_back(pack->value(1001, std::find(ids.begin(), ids.end(), image.id) - ids.begin()), image.type, image.count());
        if (!operands.back().start || !plan->is_final || !pack->is_final) return INVALID;
    }
    return queue_call(*handle, pack->value(1003), WORKSPACE, [=, engine = plan->engine] {
        const Image& y = it->y;
        for (std::int64_t index = 0; index < y.count(); ++index) {
            const int column = index % y.w, row = index / y.w % y.h, filter = index / y.w / y.h % y.c, image = index / y.w / y.h / y.c;
            float sum = engine < UNPLANNED ? NAN : it->sum(operands[0], operands[1], engine == TENSOR_CORES, image, filter, row, column);
            for (std::size_t i = it->adds_to_y ? 2 : 3; i < images.size(); ++i) sum += operands[i].get(images[i].at(image, filter, row, column));
            operands[2].set(y.at(image, filter, row, column), it->has_relu ? relu(sum) : sum);
        }
    });
}
}
