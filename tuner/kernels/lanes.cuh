// Several neighbouring elements at a time. The generator first defines Index and kLanes.

#define EACH_LANE _Pragma("unroll") for (int lane = 0; lane < kLanes; ++lane)

/// The elements that a thread takes at once, as they lie in memory.
template <class T>
struct alignas(sizeof(T) * kLanes < 16 ? sizeof(T) * kLanes : 16) Pack {
  T at[kLanes];
};
using Lanes = Pack<float>;

Lanes splat(float value) {
  Lanes result;
  EACH_LANE result.at[lane] = value;
  return result;
}

template <class T>
Lanes widen(const Pack<T>& pack) {
  Lanes result;
  EACH_LANE result.at[lane] = to_float(pack.at[lane]);
  return result;
}

/// Whole words, because the compiler would move an array of 16-bit elements one at a time.
template <int kBytes>
struct Words {
  uint4 at[kBytes / 16];
};
template <>
struct Words<8> {
  uint2 at;
};
template <>
struct Words<4> {
  unsigned at;
};
template <>
struct Words<2> {
  unsigned short at;
};
template <>
struct Words<1> {
  unsigned char at;
};

/// `kStride` is the tensor's stride along the inner axis.
template <long long kStride, class T>
Pack<T> load(const T* from) {
  Pack<T> pack;
  if constexpr (kStride == 1) {
    const auto words = *reinterpret_cast<const Words<sizeof pack>*>(from);
    memcpy(&pack, &words, sizeof pack);
  } else {
    EACH_LANE pack.at[lane] = from[lane * kStride];
  }
  return pack;
}

template <long long kStride, class T>
void store(T* to, const Lanes& values) {
  Pack<T> pack;
  EACH_LANE assign(pack.at[lane], values.at[lane]);
  if constexpr (kStride == 1) {
    Words<sizeof pack> words;
    memcpy(&words, &pack, sizeof pack);
    *reinterpret_cast<Words<sizeof pack>*>(to) = words;
  } else {
    EACH_LANE to[lane * kStride] = pack.at[lane];
  }
}

// The same where the tensor may end within the lanes, after `left` of them.

template <long long kStride, class T>
Pack<T> load(const T* from, Index left) {
  if (left >= kLanes) return load<kStride>(from);
  Pack<T> pack;
  EACH_LANE pack.at[lane] = from[(lane < left ? lane : 0) * kStride];
  return pack;
}

template <long long kStride, class T>
void store(T* to, const Lanes& values, Index left) {
  if (left >= kLanes) return store<kStride>(to, values);
  EACH_LANE if (lane < left) assign(to[lane * kStride], values.at[lane]);
}
