// Integer arithmetic with AVX2 or AVX-512 BW, with VNNI or without. Include ei/simd/integers.h.
//
// Without VNNI, operands are widened to 16 bits: VPMADDUBSW would be faster, but it saturates.
#pragma once

namespace EI_NAMESPACE {

// Where GCC 12 warns of the undefined operand inside an intrinsic, its masked form is used.
#if defined(EI_ISA_AVX512)
using Register = __m512i;
#define EI_X86(name) _mm512_##name
#define EI_X86_UNMASKED(name, ...) _mm512_maskz_##name(kEveryLane, __VA_ARGS__)
#define EI_X86_VNNI(name, sum, a, b) __asm__(#name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
constexpr TileShape kInt8Tile{6, 4};
#else
using Register = __m256i;
#define EI_X86(name) _mm256_##name
#define EI_X86_UNMASKED(name, ...) _mm256_##name(__VA_ARGS__)
// Unless told, assemblers choose the AVX-512 encoding, which a CPU with only AVX-VNNI lacks.
#define EI_X86_VNNI(name, sum, a, b) \
  __asm__("%{vex%} " #name " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
constexpr TileShape kInt8Tile{6, 2};
#endif
constexpr TileShape kInt16Tile = kInt8Tile;
constexpr int kOperandOffset = 0;

EI_INLINE IntVec widen_signed(const Byte* from, Byte flip) {
  using Narrow = VectorOf<long long, kLanes / 4>::Type;
  const auto flipped = load_as<VectorOf<Byte, 2 * kLanes>::Type>(from) ^ flip;
  return (IntVec)EI_X86(cvtepi8_epi16)((Narrow)flipped);
}

#if defined(EI_DOT_PRODUCT)
using Operand = std::uint8_t;

EI_INLINE IntVec load_weights(const std::int8_t* from) { return load_as<IntVec>(from); }

EI_INLINE void add_pair_products(IntVec& sum, IntVec a, IntVec b) {
  EI_X86_VNNI(vpdpwssd, sum, a, b);
}
#else
using Operand = std::int16_t;

EI_INLINE IntVec load_weights(const std::int8_t* from) {
  return widen_signed(reinterpret_cast<const Byte*>(from), 0);
}

EI_INLINE void add_pair_products(IntVec& sum, IntVec a, IntVec b) {
  IntVec products;
  __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                   : "+v"(sum), "=&v"(products)
                   : "v"(a), "v"(b));
}
#endif

struct IntSum {
  IntVec value;

  EI_INLINE void start(IntVec first) { value = first; }
  EI_INLINE void add(IntVec operands, IntVec weights) {
#if defined(EI_DOT_PRODUCT)
    EI_X86_VNNI(vpdpbusd, value, operands, weights);
#else
    add_pair_products(value, operands, weights);
#endif
  }
  EI_INLINE IntVec total() const { return value; }
};

template <bool Lowest>
using Int8Steps = BroadcastSteps<Int8Arithmetic<Operand, IntSum, load_weights>>;
using Int16Steps = BroadcastSteps<PairArithmetic<add_pair_products>>;

EI_INLINE Register permute(Register value, IntVec sources) {
#if defined(EI_ISA_AVX512)
  return _mm512_maskz_permutexvar_epi32(kEveryLane, (Register)sources, value);
#else
  return _mm256_permutevar8x32_epi32(value, (Register)sources);
#endif
}

// Packing and unpacking stay within 128-bit parts. These orders of lanes make up for that.
#if defined(EI_ISA_AVX512)
constexpr IntVec kAfterPacking = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
constexpr IntVec kBeforeUnpacking = kAfterPacking;

EI_INLINE IntVec widen(const Byte* from) {
  return (IntVec)_mm512_maskz_cvtepu8_epi32(kEveryLane, load_as<__m128i>(from));
}

EI_INLINE Bytes load_bytes(const Byte* from, int count) {
  return (Bytes)_mm512_maskz_loadu_epi8(~std::uint64_t{0} >> (64 - count), from);
}

EI_INLINE void store_bytes(Byte* to, Bytes value, int count) {
  _mm512_mask_storeu_epi8(to, ~std::uint64_t{0} >> (64 - count), (Register)value);
}
#else
constexpr IntVec kAfterPacking = {0, 4, 1, 5, 2, 6, 3, 7};
constexpr IntVec kBeforeUnpacking = {0, 2, 4, 6, 1, 3, 5, 7};

EI_INLINE IntVec widen(const Byte* from) {
  return (IntVec)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load_as<long long>(from)));
}
#endif

template <int Rows>
EI_INLINE void interleave(const Bytes (&rows)[Rows], Operand* to) {
  // A 16-bit operand is a byte followed by a zero.
  Register bytes[4] = {};
  EI_UNROLL
  for (int i = 0; i < Rows; ++i) bytes[i * 4 / Rows] = permute((Register)rows[i], kBeforeUnpacking);
  const Register first[] = {EI_X86(unpacklo_epi8)(bytes[0], bytes[1]),
                            EI_X86(unpackhi_epi8)(bytes[0], bytes[1])};
  const Register second[] = {EI_X86(unpacklo_epi8)(bytes[2], bytes[3]),
                             EI_X86(unpackhi_epi8)(bytes[2], bytes[3])};
  EI_UNROLL
  for (int half = 0; half < 2; ++half, to += 2 * kLanes * Rows) {
    store_as(to, EI_X86(unpacklo_epi16)(first[half], second[half]));
    store_as(to + kLanes * Rows, EI_X86(unpackhi_epi16)(first[half], second[half]));
  }
}

constexpr std::int32_t kSumOrigin = 0;
constexpr bool kLoadsBeatMoves = false;
using Centring = CentringByLoads<widen>;

class Rounding {
 public:
  explicit Rounding(const Encoding& to)
      : high_(splat(static_cast<float>(to.high() - to.zero()))),
        zero_(EI_X86(set1_epi16)(to.zero())),
        low_(EI_X86(set1_epi8)(static_cast<char>(to.low()))),
        highest_(EI_X86(set1_epi8)(static_cast<char>(to.high()))),
        flip_(EI_X86(set1_epi8)(static_cast<char>(to.flip()))) {}

  // What is too low for 32 bits converts to the lowest.
  EI_INLINE Vec limit(Vec value) const { return at_most(value, high_); }

  template <int Rows, int Vectors, class Place>
  EI_INLINE void store(const Vec (&values)[Rows][Vectors], const Place& place, int count) const {
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) store_row(place(r), values[r], count);
  }

 private:
  template <int Vectors>
  EI_INLINE void store_row(Byte* to, const Vec (&values)[Vectors], int count) const {
    Register whole[4];
    EI_UNROLL
    for (int v = 0; v < 4; ++v)
      whole[v] = EI_X86_UNMASKED(cvtps_epi32, values[v < Vectors ? v : 0]);
    const Register first = EI_X86(adds_epi16)(EI_X86(packs_epi32)(whole[0], whole[1]), zero_);
    const Register second =
        Vectors <= 2 ? first : EI_X86(adds_epi16)(EI_X86(packs_epi32)(whole[2], whole[3]), zero_);
    const Register packed = EI_X86(max_epu8)(EI_X86(packus_epi16)(first, second), low_);
    const Register bytes = permute(EI_X86(min_epu8)(packed, highest_) ^ flip_, kAfterPacking);
#if defined(EI_ISA_AVX512)
    if (!__builtin_constant_p(count) || (count != 16 && count != 32 && count != 64)) {
      return store_bytes(to, (Bytes)bytes, count);
    }
#endif
    std::memcpy(to, &bytes, count);
  }

  Vec high_;
  Register zero_, low_, highest_, flip_;
};

#if defined(EI_ISA_AVX512)
// A permutation of words looks up 64 pairs of entries. Even and odd bytes take turns.
class Lookup {
 public:
  explicit Lookup(const Byte* table) { std::memcpy(parts_, table, sizeof parts_); }

  EI_INLINE Bytes operator()(Bytes bytes) const {
    const auto indices = (Register)bytes;
    const auto has_bit = [=](int bit) {
      return _mm512_test_epi16_mask(indices, _mm512_set1_epi16(static_cast<short>(1 << bit)));
    };
    const auto pairs = [this](Register at, __mmask32 upper) {
      return _mm512_mask_blend_epi16(upper, _mm512_permutex2var_epi16(parts_[0], at, parts_[1]),
                                     _mm512_permutex2var_epi16(parts_[2], at, parts_[3]));
    };
    const Register even = pairs(_mm512_srli_epi16(indices, 1), has_bit(7));
    const Register odd = pairs(_mm512_srli_epi16(indices, 9), has_bit(15));
    return (Bytes)_mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa,
                                         _mm512_mask_srli_epi16(even, has_bit(0), even, 8),
                                         _mm512_mask_slli_epi16(odd, ~has_bit(8), odd, 8));
  }

 private:
  Register parts_[4];
};
#else
// A byte shuffle looks up 16 entries, and gives 0 where an index has its top bit set.
class Lookup {
 public:
  explicit Lookup(const Byte* table) {
    for (int i = 0; i < 16 * kVectorBytes; i += 16) {
      std::memcpy(reinterpret_cast<Byte*>(parts_) + i, table + i / kVectorBytes * 16, 16);
    }
  }

  EI_INLINE Bytes operator()(Bytes indices) const {
    Register found{};
    EI_UNROLL
    for (int part = 0; part < 16; ++part, indices -= 16) {
      const Register own = EI_X86(adds_epu8)((Register)indices, EI_X86(set1_epi8)(0x70));
      found |= EI_X86(shuffle_epi8)(parts_[part], own);
    }
    return (Bytes)found;
  }

 private:
  Register parts_[16];
};
#endif

template <class Body>
EI_INLINE void with_lookup(const Byte* table, const Body& body) {
  body(Lookup(table));
}

#undef EI_X86
#undef EI_X86_UNMASKED
#undef EI_X86_VNNI

}  // namespace EI_NAMESPACE
