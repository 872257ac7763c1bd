// A layer's whole time loop, forward or backward, in one launch.
//
// A block owns SEQUENCES sequences of one direction. Four neighbouring threads share a hidden unit:
// each multiplies a quarter of the state, and after they have added up, thread n runs the cell for
// sequence n. The block meets once a step. Nothing is atomic, so results repeat.
//
// The plan defines CELL, SEQUENCES, THREADS, and where `weight_hh` is held: in registers if WIDTH,
// the padded hidden size, is above zero; else in shared memory if IS_SHARED; else where it lies.

constexpr int GATES = CELL::GATES, KEPT = CELL::KEPT;

// `Arrays` in recurrent.rs, and then the sizes.
struct Pass {
    const unsigned* table;
    const float *weight, *bias_ih, *bias_hh, *reverse_weight, *reverse_bias_ih, *reverse_bias_hh;
    float *sums, *steps;
    const float *first_h, *first_c;
    float *last_h, *last_c, *kept, *previous, *d_hidden;
    int hidden, sequences, turns, rows;
};

#ifndef SHARED_MEMORY
extern __shared__ float4 SHARED_MEMORY[];
#endif

#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)
// With WIDTH, a thread has one unit. A warp's threads always have equally many.
#define EACH_UNIT(unit)                                                                            \
    for (int unit = threadIdx.x / 4, done = 0; WIDTH ? done == 0 : unit < lane.width; unit += THREADS / 4, done++)

// A thread's place in the batch, and in shared memory.
struct Lane {
    int direction, quarter, width, rank, length, turns;
    bool is_owner;
    // Two sets of what a step multiplies by the weights, [SEQUENCES][GATES][width], used in turn.
    float* vectors;
    // This thread's sequence's h and c, or their gradients, as [width].
    float *h, *c;
    float4* weights;

    INLINE Lane(const Pass& pass) : direction(blockIdx.y), quarter(threadIdx.x % 4) {
        const unsigned* lengths = pass.table + pass.turns;
        width = WIDTH ? WIDTH : (pass.hidden + 15) / 16 * 16;
        rank = blockIdx.x * SEQUENCES + quarter;
        is_owner = quarter < SEQUENCES;
        length = is_owner && rank < pass.sequences ? lengths[rank] : 0;
        turns = lengths[blockIdx.x * SEQUENCES];
        vectors = reinterpret_cast<float*>(SHARED_MEMORY);
        h = vectors + (2 * SEQUENCES * GATES + quarter % SEQUENCES) * width;
        c = h + SEQUENCES * width;
        weights = SHARED_MEMORY + 2 * SEQUENCES * (GATES + 1) * width / 4;
    }

    INLINE float* vector(int turn, int sequence, int gate) const {
        return vectors + ((turn % 2 * SEQUENCES + sequence) * GATES + gate) * width;
    }

    // The first row of a turn's step, or -1 if this thread's sequence has no such step.
    INLINE int start(const Pass& pass, int turn, bool is_backward) const {
        int step = (direction == 1) != is_backward ? turns - 1 - turn : turn;
        return turn < turns && step < length ? int(__ldg(pass.table + step)) : -1;
    }

    // The place of a unit in a state of the caller's, or -1.
    INLINE long long state(const Pass& pass, int unit) const {
        if (!is_owner || rank >= pass.sequences || unit >= pass.hidden) return -1;
        long long sequence = pass.table[pass.turns + pass.sequences + rank];
        return (direction * pass.sequences + sequence) * pass.hidden + unit;
    }

    INLINE void enter(const Pass& pass, int unit) const {
        long long at = state(pass, unit);
        h[unit] = at >= 0 && pass.first_h ? pass.first_h[at] : 0.0f;
        c[unit] = at >= 0 && pass.first_c ? pass.first_c[at] : 0.0f;
    }

    INLINE void leave(const Pass& pass, int unit) const {
        long long at = state(pass, unit);
        if (at >= 0) pass.last_h[at] = h[unit];
        if (at >= 0 && pass.last_c) pass.last_c[at] = c[unit];
    }

    // The sum over a unit's four threads of their parts for this thread's sequence.
    INLINE float total(const float (&parts)[SEQUENCES]) const {
        auto other = [](float value, int distance) { return __shfl_xor_sync(~0u, value, distance); };
        if constexpr (SEQUENCES == 1) {
            float half = parts[0] + other(parts[0], 2);
            return half + other(half, 1);
        } else {
            bool is_upper = quarter & 2, is_odd = quarter & 1;
            auto half = [&](float lower, float upper) {
                return (is_upper ? upper : lower) + other(is_upper ? lower : upper, 2);
            };
            float even = half(parts[0], parts[2 % SEQUENCES]), odd = half(parts[1 % SEQUENCES], parts[3 % SEQUENCES]);
            return (is_odd ? odd : even) + other(is_odd ? even : odd, 1);
        }
    }
};

// A thread's share of `weight_hh`, or going BACK of its transpose: four of every 16 along the depth.
template <bool BACK> struct Weights {
    const float* all;
    int hidden;
    float4 held[GATES][WIDTH ? WIDTH / 16 : 1];

    INLINE Weights(const Pass& pass, const Lane& lane)
        : all(lane.direction ? pass.reverse_weight : pass.weight), hidden(pass.hidden) {
        if constexpr (WIDTH > 0) {
            EACH(gate, GATES) EACH(group, WIDTH / 16) held[gate][group] = read(lane, threadIdx.x / 4, gate, group);
        } else if constexpr (IS_SHARED) {
            EACH_UNIT(unit) for (int group = 0; group < lane.width / 16; group++) {
                EACH(gate, GATES) shared(lane, unit, gate, group) = read(lane, unit, gate, group);
            }
        }
    }

    INLINE float4 read(const Lane& lane, int unit, int gate, int group) const {
        auto one = [&](int offset) {
            int at = 16 * group + 4 * lane.quarter + offset;
            int place = (gate * hidden + (BACK ? at : unit)) * hidden + (BACK ? unit : at);
            return unit < hidden && at < hidden ? __ldg(all + place) : 0.0f;
        };
        return {one(0), one(1), one(2), one(3)};
    }

    INLINE float4& shared(const Lane& lane, int unit, int gate, int group) const {
        return lane.weights[((group * GATES + gate) * lane.width + unit) * 4 + lane.quarter];
    }

    // Adds this thread's part of each gate's product with a turn's vectors.
    INLINE void multiply(const Lane& lane, int unit, int turn, float (&parts)[GATES][SEQUENCES]) const {
        auto add = [&](int gate, int group, float4 weight) {
            EACH(sequence, SEQUENCES) {
                const float* values = lane.vector(turn, sequence, BACK ? gate : 0);
                float4 value = reinterpret_cast<const float4*>(values)[4 * group + lane.quarter];
                float& part = parts[gate][sequence];
                part = fmaf(weight.y, value.y, fmaf(weight.x, value.x, part));
                part = fmaf(weight.w, value.w, fmaf(weight.z, value.z, part));
            }
        };
        if constexpr (WIDTH > 0) {
            EACH(group, WIDTH / 16) EACH(gate, GATES) add(gate, group, held[gate][group]);
        } else {
            for (int group = 0; group < lane.width / 16; group++) EACH(gate, GATES) {
                add(gate, group, IS_SHARED ? shared(lane, unit, gate, group) : read(lane, unit, gate, group));
            }
        }
    }
};

// A thread's row in one step, and what it reads of that from global memory.
template <bool BACK> struct Step {
    int row, unit;
    // The sums from the input, or going BACK the kept values, the previous h and the output's gradient.
    float values[BACK ? KEPT + 2 : GATES] = {};

    INLINE Step(const Pass& pass, const Lane& lane, int start, int unit)
        : row(start >= 0 && unit < pass.hidden ? start + lane.rank : -1), unit(unit) {
        if (row < 0) return;
        if constexpr (BACK) {
            EACH(slot, KEPT) values[slot] = __ldg(by_row(pass, pass.kept, KEPT, slot));
            values[KEPT] = __ldg(by_direction(pass, pass.previous, 1, 0));
            if (pass.steps) values[KEPT + 1] = __ldg(by_row(pass, pass.steps, 1, 0));
        } else {
            EACH(gate, GATES) values[gate] = __ldg(by_row(pass, pass.sums, GATES, gate));
        }
    }

    // Its unit in a slot of an array of [rows, directions, slots, hidden]. Only the last term
    // changes from step to step.
    INLINE float* by_row(const Pass& pass, float* array, int slots, int slot) const {
        int size = slots * pass.hidden, directions = gridDim.y;
        return array + (blockIdx.y * size + unit) + 1ll * row * (directions * size) + slot * pass.hidden;
    }

    // The same in one of [directions, rows, slots, hidden].
    INLINE float* by_direction(const Pass& pass, float* array, int slots, int slot) const {
        int size = slots * pass.hidden;
        return array + (1ll * blockIdx.y * pass.rows * size + unit) + 1ll * row * size + slot * pass.hidden;
    }
};

// A thread with one unit asks for a step's values one step early, and for their row two, so that
// it does not wait for memory.
template <bool BACK> struct Steps {
    Step<BACK> next;
    int later;

    INLINE Steps(const Pass& pass, const Lane& lane)
        : next(pass, lane, lane.start(pass, 0, BACK), threadIdx.x / 4), later(lane.start(pass, 1, BACK)) {}

    INLINE Step<BACK> take(const Pass& pass, const Lane& lane, int turn, int unit) {
        if constexpr (WIDTH == 0) return {pass, lane, lane.start(pass, turn, BACK), unit};
        Step<BACK> ready = next;
        next = {pass, lane, later, unit};
        later = lane.start(pass, turn + 2, BACK);
        return ready;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) forward(Pass pass) {
    const Lane lane(pass);
    const Weights<false> weights(pass, lane);
    const float* bias_ih = lane.direction ? pass.reverse_bias_ih : pass.bias_ih;
    const float* bias_hh = lane.direction ? pass.reverse_bias_hh : pass.bias_hh;
    Steps<false> steps(pass, lane);
    EACH_UNIT(unit) if (lane.is_owner) {
        lane.enter(pass, unit);
        lane.vector(0, lane.quarter, 0)[unit] = lane.h[unit];
    }
    for (int turn = 0; turn < lane.turns; turn++) {
        __syncthreads();
        EACH_UNIT(unit) {
            Step<false> step = steps.take(pass, lane, turn, unit);
            float parts[GATES][SEQUENCES] = {}, sums[GATES] = {}, kept[KEPT];
            if (step.row >= 0 && bias_ih) EACH(gate, GATES) {
                step.values[gate] += __ldg(bias_ih + gate * pass.hidden + unit);
                sums[gate] = __ldg(bias_hh + gate * pass.hidden + unit);
            }
            weights.multiply(lane, unit, turn, parts);
            EACH(gate, GATES) sums[gate] += lane.total(parts[gate]);
            if (!lane.is_owner) continue;
            float previous = lane.h[unit], h = previous;
            if (step.row >= 0) {
                CELL::forward(step.values, sums, h, lane.c[unit], kept);
                *step.by_row(pass, pass.steps, 1, 0) = h;
            }
            lane.vector(turn + 1, lane.quarter, 0)[unit] = lane.h[unit] = h;
            if (step.row >= 0 && pass.kept) {
                EACH(slot, KEPT) *step.by_row(pass, pass.kept, KEPT, slot) = kept[slot];
                *step.by_direction(pass, pass.previous, 1, 0) = previous;
            }
        }
    }
    EACH_UNIT(unit) lane.leave(pass, unit);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) backward(Pass pass) {
    const Lane lane(pass);
    const Weights<true> weights(pass, lane);
    Steps<true> steps(pass, lane);
    EACH_UNIT(unit) if (lane.is_owner) lane.enter(pass, unit);
    for (int turn = 0; turn < lane.turns; turn++) {
        EACH_UNIT(unit) if (lane.is_owner) {
            const Step<true> step = steps.take(pass, lane, turn, unit);
            float d_input[GATES], d_state[GATES] = {};
            if (step.row >= 0) {
                lane.h[unit] += step.values[KEPT + 1];
                CELL::backward(step.values, step.values[KEPT], lane.h[unit], lane.c[unit], d_input, d_state);
                EACH(gate, GATES) {
                    *step.by_row(pass, pass.sums, GATES, gate) = d_input[gate];
                    *step.by_direction(pass, pass.d_hidden, GATES, gate) = d_state[gate];
                }
            }
            EACH(gate, GATES) lane.vector(turn, lane.quarter, gate)[unit] = d_state[gate];
        }
        __syncthreads();
        EACH_UNIT(unit) {
            float parts[GATES][SEQUENCES] = {};
            weights.multiply(lane, unit, turn, parts);
            EACH(gate, GATES - 1) EACH(sequence, SEQUENCES) parts[0][sequence] += parts[gate + 1][sequence];
            float sum = lane.total(parts[0]);
            if (lane.is_owner) lane.h[unit] += sum;
        }
    }
    EACH_UNIT(unit) lane.leave(pass, unit);
}
