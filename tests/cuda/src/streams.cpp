// Streams, events and graphs. Work runs only when something waits for it, in any order that its dependencies allow: of
// two that it may take, it takes each in turn.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

namespace {

enum Status {
    OK = 0, BAD_VALUE = 1, NO_MEMORY = 2, BAD_IMAGE = 200, BAD_CONTEXT = 201, BAD_HANDLE = 400, UNKNOWN = 500,
    NOT_WHILE_RECORDING = 900, SPOILED = 901, UNJOINED = 904, OUTSIDE_THE_RECORDING = 905,
};

struct Gpu { int major, minor; };
// The second needs PTX, and the third is too old for what the tests build.
Gpu GPUS[] = {{9, 0}, {12, 0}, {7, 5}};

thread_local std::vector<Gpu*> contexts;
Gpu* current() { return contexts.empty() ? nullptr : contexts.back(); }

// What this thread has asked for, as `Counts` in `lib.rs`.
thread_local struct Counts { std::uint64_t kernels, graphs, waits, allocations; } counts;

// Whether this thread may wait for a stream while it records another, and whether it records one.
thread_local bool is_relaxed, is_recording_one;

// How many of its next recordings fail, as if another thread had waited for the whole GPU.
thread_local unsigned to_spoil;

using Address = std::uint64_t;
struct Work;
using Works = std::vector<std::shared_ptr<Work>>;

struct Work {
    std::function<void()> run;
    Works before;
    std::once_flag once;
};

struct Stream;
struct Recording {
    std::size_t works = 0;
    // Each with the work that it had when it joined.
    std::vector<std::pair<Stream*, Works>> streams;
};

// The work that anything later must wait for. An event is one of these.
struct Point {
    Works last;
    std::shared_ptr<Recording> recording;
};

struct Stream {
    Gpu* gpu;
    Point point;
};

struct Graph { Works orders[2]; };

// For all of the above, but not while work runs.
std::mutex order_lock;

// Null, 1 and 2 are the default streams, for which each thread has one here.
Stream& stream_of(Stream* handle) {
    thread_local Stream own[std::size(GPUS)] = {{GPUS}, {GPUS + 1}, {GPUS + 2}};
    return Address(handle) <= 2 ? own[current() - GPUS] : *handle;
}

// All that leads to `last`, each after what it depends on.
Works in_order(const Works& last, bool backwards) {
    Works order;
    std::set<Work*> seen;
    std::vector<std::pair<std::shared_ptr<Work>, bool>> pending;
    const auto visit = [&](Works works) {
        if (backwards) std::reverse(works.begin(), works.end());
        for (const auto& work : works) pending.emplace_back(work, false);
    };
    for (visit(last); !pending.empty();) {
        const auto [work, is_ready] = pending.back();
        pending.pop_back();
        if (is_ready) order.push_back(work);
        else if (seen.insert(work.get()).second) pending.emplace_back(work, true), visit(work->before);
    }
    return order;
}

bool next_turn() {
    thread_local bool backwards = false;
    return backwards = !backwards;
}

Status queue(Stream* handle, std::function<void()> run) {
    if (!current()) return BAD_CONTEXT;
    Stream& stream = stream_of(handle);
    if (stream.gpu != current()) return BAD_HANDLE;
    const std::lock_guard guard(order_lock);
    if (stream.point.recording) ++stream.point.recording->works;
    stream.point.last = {std::shared_ptr<Work>(new Work{std::move(run), stream.point.last})};
    return OK;
}

bool is_recording(Stream* handle) { return stream_of(handle).point.recording != nullptr; }

void join(Stream* stream, const std::shared_ptr<Recording>& recording) {
    recording->streams.emplace_back(stream, stream->point.last);
    stream->point = {{}, recording};
}

}  // namespace

extern "C" {

Counts stand_in_counts() { return counts; }
void stand_in_spoil_recordings(unsigned count) { to_spoil = count; }

Status cuStreamCreate(Stream** stream, unsigned) { return current() ? *stream = new Stream{current()}, OK : BAD_CONTEXT; }
Status cuStreamGetCtx(Stream* stream, Gpu** context) { return *context = stream_of(stream).gpu, OK; }
Status cuStreamDestroy_v2(Stream* stream) { return delete stream, OK; }

Status cuStreamSynchronize(Stream* handle) {
    if (!current()) return BAD_CONTEXT;
    if (is_recording(handle) || (is_recording_one && !is_relaxed)) return NOT_WHILE_RECORDING;
    std::unique_lock guard(order_lock);
    const Works order = in_order(stream_of(handle).point.last, next_turn());
    guard.unlock();
    for (const auto& work : order) std::call_once(work->once, work->run);
    guard.lock();
    for (const auto& work : order) work->before.clear();
    return OK;
}

Status cuEventCreate(Point** event, unsigned) { return current() ? *event = new Point, OK : BAD_CONTEXT; }
Status cuEventDestroy_v2(Point* event) { return delete event, OK; }

Status cuEventRecord(Point* event, Stream* handle) {
    const std::lock_guard guard(order_lock);
    return current() ? *event = stream_of(handle).point, OK : BAD_CONTEXT;
}

Status cuStreamWaitEvent(Stream* handle, Point* event, unsigned) {
    if (!current()) return BAD_CONTEXT;
    const std::lock_guard guard(order_lock);
    Stream& stream = stream_of(handle);
    if (event->recording && !event->recording->streams.empty() && !stream.point.recording) join(&stream, event->recording);
    if (event->recording != stream.point.recording) return OUTSIDE_THE_RECORDING;
    Works& last = stream.point.last;
    for (const auto& work : event->last) {
        if (std::find(last.begin(), last.end(), work) == last.end()) last.push_back(work);
    }
    return ++counts.waits, OK;
}

Status cuThreadExchangeStreamCaptureMode(int* mode) { return *mode = 2 * std::exchange(is_relaxed, *mode == 2), OK; }
Status cuStreamIsCapturing(Stream* stream, int* status) { return current() ? *status = is_recording(stream), OK : BAD_CONTEXT; }
Status cuStreamBeginCapture_v2(Stream* stream, int) { return is_recording_one = true, join(stream, std::make_shared<Recording>()), OK; }

Status cuStreamEndCapture(Stream* stream, Graph** graph) {
    const std::lock_guard guard(order_lock);
    const Point end = stream->point;
    for (const auto& [member, earlier] : end.recording->streams) member->point = {earlier};
    end.recording->streams.clear();
    is_recording_one = false;
    if (to_spoil > 0) return --to_spoil, SPOILED;
    const Graph made = {{in_order(end.last, false), in_order(end.last, true)}};
    return made.orders[0].size() == end.recording->works ? *graph = new Graph(made), OK : UNJOINED;
}

Status cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, Address) { return *executable = new Graph(*graph), OK; }
Status cuGraphDestroy(Graph* graph) { return delete graph, OK; }
Status cuGraphExecDestroy(Graph* executable) { return delete executable, OK; }

Status cuGraphLaunch(Graph* executable, Stream* stream) {
    if (is_recording(stream)) return NOT_WHILE_RECORDING;
    return queue(stream, [order = executable->orders[++counts.graphs % 2]] {
        for (const auto& work : order) work->run();
    });
}
}
