// The cells, each as its equations on one hidden unit. Gates are in PyTorch's order.
//
// `x` and `s` are the sums from the input and from the state, with their biases. `forward` advances
// `h` and `c`, and fills `kept`. `backward` takes their gradients a step back, apart from the path
// through `weight_hh`, and gives those of the sums.

#define INLINE __device__ __forceinline__

static INLINE float sigmoid(float sum) { return __fdividef(1.0f, 1.0f + __expf(-sum)); }

template <bool RELU> struct Rnn {
    static constexpr int GATES = 1, KEPT = 1;

    static INLINE void forward(const float* x, const float* s, float& h, float&, float* kept) {
        float sum = x[0] + s[0];
        kept[0] = h = RELU ? (sum < 0.0f ? 0.0f : sum) : tanhf(sum);
    }

    static INLINE void backward(const float* kept, float, float& d_h, float&, float* d_x, float* d_s) {
        d_x[0] = d_s[0] = RELU ? (kept[0] <= 0.0f ? 0.0f : d_h) : d_h * (1.0f - kept[0] * kept[0]);
        d_h = 0.0f;
    }
};
using RnnTanh = Rnn<false>;
using RnnRelu = Rnn<true>;

struct Lstm {
    static constexpr int GATES = 4, KEPT = 6;

    static INLINE void forward(const float* x, const float* s, float& h, float& c, float* kept) {
        float i = sigmoid(x[0] + s[0]), f = sigmoid(x[1] + s[1]);
        float g = tanhf(x[2] + s[2]), o = sigmoid(x[3] + s[3]);
        kept[0] = i, kept[1] = f, kept[2] = g, kept[3] = o, kept[4] = c;
        c = f * c + i * g;
        kept[5] = tanhf(c);
        h = o * kept[5];
    }

    static INLINE void backward(const float* kept, float, float& d_h, float& d_c, float* d_x, float* d_s) {
        float i = kept[0], f = kept[1], g = kept[2], o = kept[3], c = kept[4], squashed = kept[5];
        d_c += d_h * o * (1.0f - squashed * squashed);
        d_x[0] = d_s[0] = d_c * g * i * (1.0f - i);
        d_x[1] = d_s[1] = d_c * c * f * (1.0f - f);
        d_x[2] = d_s[2] = d_c * i * (1.0f - g * g);
        d_x[3] = d_s[3] = d_h * squashed * o * (1.0f - o);
        d_c *= f;
        d_h = 0.0f;
    }
};

struct Gru {
    static constexpr int GATES = 3, KEPT = 4;

    static INLINE void forward(const float* x, const float* s, float& h, float&, float* kept) {
        float r = sigmoid(x[0] + s[0]), z = sigmoid(x[1] + s[1]), n = tanhf(x[2] + r * s[2]);
        kept[0] = r, kept[1] = z, kept[2] = n, kept[3] = r * s[2];
        h = n + z * (h - n);
    }

    static INLINE void backward(const float* kept, float h, float& d_h, float&, float* d_x, float* d_s) {
        float r = kept[0], z = kept[1], n = kept[2], reset = kept[3];
        d_x[2] = d_h * (1.0f - z) * (1.0f - n * n);
        d_s[2] = d_x[2] * r;
        d_x[0] = d_s[0] = d_x[2] * reset * (1.0f - r);
        d_x[1] = d_s[1] = d_h * (h - n) * z * (1.0f - z);
        d_h *= z;
    }
};
