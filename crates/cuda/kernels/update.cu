// One step of Adam, or without second moments of SGD, on all of a parameter or on some of its rows.

// `Update` in update.rs.
struct Update {
    float *parameter, *mean, *square;
    const float* gradient;
    const unsigned* rows;
    unsigned long long count, width;
    float scale, decay, beta, gain, square_beta, square_gain, step, root_scale, epsilon, shrink;
};

extern "C" __global__ void __launch_bounds__(THREADS) update(Update own) {
    unsigned long long index = static_cast<unsigned long long>(blockIdx.x) * THREADS + threadIdx.x;
    if (index >= own.count) return;
    unsigned long long at = own.rows ? own.rows[index / own.width] * own.width + index % own.width : index;
    float gradient = own.gradient[index] * own.scale + own.parameter[at] * own.decay;
    float change = own.mean[at] = own.mean[at] * own.beta + gradient * own.gain;
    if (own.square) {
        own.square[at] = own.square[at] * own.square_beta + gradient * own.square_gain * gradient;
        change /= sqrtf(own.square[at]) * own.root_scale + own.epsilon;
    }
    own.parameter[at] = own.parameter[at] * own.shrink - change * own.step;
}
