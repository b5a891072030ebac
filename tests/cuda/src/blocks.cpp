// Runs the blocks of a launch, last to first. Within a block each warp runs alone up to the next barrier, so a missing
// barrier shows as a stale value on every run.

#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

__thread Place running;

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024;

enum class Stop { Shuffle, Barrier, End };

struct Fiber {
    jmp_buf resume;
    Stop stop;
    // A shuffle's values alternate between these, as one lane may reach the next before another has read this one.
    unsigned offered[2];
    unsigned shuffles;
    alignas(16) char stack[32 * 1024];
};

struct Block {
    jmp_buf scheduler;
    Fiber fibers[MOST_THREADS];
    unsigned started;
    const Kernel* kernel;
    const void* parameter;
};

__thread Block* block;

void stop_at(Stop stop) {
    Fiber& fiber = block->fibers[running.thread.x];
    fiber.stop = stop;
    if (!_setjmp(fiber.resume)) _longjmp(block->scheduler, 1);
}

void serve() {
    for (;;) {
        stop_at(Stop::End);
        block->kernel->run(block->parameter);
    }
}

// `ucontext` is too slow for more than entering a new stack.
void start(unsigned thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {block->fibers[thread].stack, 0, sizeof Fiber::stack};
    makecontext(&context, serve, 0);
    running.thread.x = thread;
    if (!_setjmp(block->scheduler)) setcontext(&context);
}

[[gnu::noinline]] Stop resume(unsigned thread) {
    running.thread.x = thread;
    if (!_setjmp(block->scheduler)) _longjmp(block->fibers[thread].resume, 1);
    return block->fibers[running.thread.x].stop;
}

// On a GPU this would hang, or be undefined.
void require_same(Stop one, Stop other) {
    if (one == other) return;
    std::fprintf(stderr, "thread %u of block %u misses a shuffle or a barrier\n", running.thread.x, running.block.x);
    std::abort();
}

Stop run_warp(unsigned first) {
    for (;;) {
        const Stop stop = resume(first);
        for (unsigned lane = 1; lane < WARP; ++lane) require_same(stop, resume(first + lane));
        if (stop != Stop::Shuffle) return stop;
    }
}

void run_block(unsigned threads) {
    for (unsigned thread = 0; thread < threads; ++thread) block->fibers[thread].shuffles = 0;
    for (Stop stop = Stop::Barrier; stop != Stop::End;) {
        stop = run_warp(0);
        for (unsigned first = WARP; first < threads; first += WARP) require_same(stop, run_warp(first));
    }
}

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, const void* parameter) {
    thread_local std::unique_ptr<Block, void (*)(void*)> own(static_cast<Block*>(calloc(1, sizeof(Block))), free);
    block = own.get();
    block->kernel = &kernel;
    block->parameter = parameter;
    while (block->started < threads) start(block->started++);
    running.threads.x = threads;
    for (running.block.x = blocks; running.block.x-- > 0;) run_block(threads);
}

}  // namespace

void wait_for_block() { stop_at(Stop::Barrier); }

unsigned take_from_lane(unsigned offered, unsigned lane) {
    Fiber& fiber = block->fibers[running.thread.x];
    const unsigned turn = fiber.shuffles++ % 2;
    fiber.offered[turn] = offered;
    stop_at(Stop::Shuffle);
    return block->fibers[running.thread.x / WARP * WARP + lane].offered[turn];
}
