// How a tiled kernel's threads and blocks share their work. The generator first defines kAcross, kTiles,
// kReduces and kInnerIsKept, which space.hpp and source.hpp explain.

/// Where kAcross does not divide kThreads, the last few threads only take part in barriers.
constexpr int kAlong = kThreads / kAcross;

// Neighbouring threads take neighbouring memory, whether that is along the kept axes or the looped ones.
int across() { return kInnerIsKept ? threadIdx.x % kAcross : threadIdx.x / kAlong; }
int along() { return kInnerIsKept ? threadIdx.x / kAcross : threadIdx.x % kAlong; }
unsigned tile() { return kReduces ? blockIdx.x : blockIdx.x % kTiles; }
unsigned split() { return kReduces ? blockIdx.y : blockIdx.x / kTiles; }
unsigned splits() { return kReduces ? gridDim.y : gridDim.x / kTiles; }

/// Holds what a thread would otherwise read from memory again after a reduction.
extern __shared__ uint4 stash[];

unsigned stash_bytes() {
  unsigned bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

/// This thread's pack number `u` in the part of the stash that starts at `byte`.
template <class T>
T* stashed(unsigned byte, int u) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(stash) + byte) + (u * kThreads + threadIdx.x) * kLanes;
}

struct Sum {
  static float start() { return 0; }
  static float of(float a, float b) { return a + b; }
};

struct Max {
  static float start() { return __int_as_float(0xff800000); }
  static float of(float a, float b) { return fmaxf(a, b); }
};

/// In one pass, for 16-bit data, whose rounding hides the error of each logarithm.
struct LogSumExp {
  static float start() { return Max::start(); }
  static float of(float a, float b) { return of(a, &b, 1); }

  static float of(float total, const float* terms, int count) {
    float top = fmaxf(total, -3.40282347e38f);
    for (int i = 0; i < count; ++i) top = fmaxf(top, terms[i]);
    float sum = exponential(total - top);
    for (int i = 0; i < count; ++i) sum += exponential(terms[i] - top);
    return top + __logf(sum);
  }
};

template <class Op>
void accumulate(Lanes& totals, const Lanes& terms) {
  EACH_LANE totals.at[lane] = Op::of(totals.at[lane], terms.at[lane]);
}

/// Lanes that are parts of one result share a logarithm.
template <>
void accumulate<LogSumExp>(Lanes& totals, const Lanes& terms) {
  EACH_LANE if (kInnerIsKept || lane == 0) totals.at[lane] =
      LogSumExp::of(totals.at[lane], &terms.at[lane], kInnerIsKept ? 1 : kLanes);
}

/// The lanes that hold different results. On a looped inner axis all of them are parts of one.
constexpr int kResults = kInnerIsKept ? kLanes : 1;
constexpr int kColumns = kAcross * kResults;

__shared__ float parts[kThreads * kResults];

/// Combines the values of the threads that share a loop, and gives each of them the result.
template <class Op>
void combine_threads(Lanes& values) {
  constexpr int kFirstMask = kInnerIsKept ? kAcross : 1;
  constexpr int kInWarp = 32 % kFirstMask != 0 ? 1 : (32 / kFirstMask < kAlong ? 32 / kFirstMask : kAlong);
  constexpr int kGroups = kAlong / kInWarp;
#pragma unroll
  for (int i = 0; i < kResults; ++i) {
#pragma unroll
    for (int mask = kFirstMask; mask < kFirstMask * kInWarp; mask *= 2) {
      values.at[i] = Op::of(values.at[i], __shfl_xor_sync(~0U, values.at[i], mask));
    }
  }
  if constexpr (kGroups > 1) {
    __syncthreads();
    if (along() % kInWarp == 0 && along() < kAlong) {
#pragma unroll
      for (int i = 0; i < kResults; ++i)
        parts[along() / kInWarp * kColumns + i * kAcross + across()] = values.at[i];
    }
    __syncthreads();
    for (int column = threadIdx.x; column < kColumns; column += kThreads) {
      float total = parts[column];
#pragma unroll 32
      for (int group = 1; group < kGroups; ++group) total = Op::of(total, parts[group * kColumns + column]);
      parts[column] = total;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kResults; ++i) values.at[i] = parts[i * kAcross + across()];
  }
  EACH_LANE values.at[lane] = values.at[lane % kResults];
}

template <class Op>
void combine_block(Lanes& values) {
#pragma unroll
  for (int lane = kResults; lane < kLanes; ++lane) values.at[0] = Op::of(values.at[0], values.at[lane]);
  combine_threads<Op>(values);
}

/// Where the blocks of a tile leave their parts of reduction number `reduction`.
float* shared_parts(float* workspace, int reduction) {
  return workspace + (static_cast<long long>(reduction) * kTiles + tile()) * splits() * kColumns + across();
}

void publish(const Lanes& values, float* to) {
  if (along() != 0) return;
#pragma unroll
  for (int i = 0; i < kResults; ++i) to[split() * kColumns + i * kAcross] = values.at[i];
}

/// Counts up for ever, so that it needs no clearing between launches. Outside clusters, tiles are only split
/// while they are few.
__device__ unsigned long long arrivals[kTiles < 4096 ? kTiles : 4096];

/// Waits for the other blocks of this tile, which a cluster or a cooperative launch guarantees to be running.
void await_splits() {
#if __CUDA_ARCH__ >= 900
  unsigned cluster_blocks;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster_blocks));
  if (cluster_blocks > 1) {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    return;
  }
#endif
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    // The blocks together add kEpisode, however many they are.
    constexpr unsigned long long kEpisode = 1 << 16;
    const unsigned long long share = split() == 0 ? kEpisode - (splits() - 1) : 1;
    const unsigned long long all_here = (atomicAdd(&arrivals[tile()], share) / kEpisode + 1) * kEpisode;
    while (*static_cast<volatile unsigned long long*>(&arrivals[tile()]) < all_here) {
    }
    __threadfence();
  }
  __syncthreads();
}

/// Every block sums all the parts in the same order, so the result is deterministic.
template <class Op>
void collect(Lanes& values, const float* from) {
  values = splat(Op::start());
#pragma unroll 4
  for (unsigned part = along(); part < splits(); part += kAlong) {
#pragma unroll
    for (int i = 0; i < kResults; ++i)
      values.at[i] = Op::of(values.at[i], __ldcg(from + part * kColumns + i * kAcross));
  }
  combine_threads<Op>(values);
}
