#include "runtime/validation/format.h"

#include <algorithm>

#include "runtime/abi/head_dims.h"

namespace halation::internal {
namespace {

constexpr Types kScaleTypes = only(HALATION_F32) | only(HALATION_F8_E4M3FN) | only(HALATION_F8_E8M0);

// Indexed by halation_cache_format, less 1.
constexpr std::array<std::pair<Storage, const char *>, 3> kPacked{
    {{Storage::e2m1, "e2m1"}, {Storage::q8_0, "q8_0"}, {Storage::q4_0, "q4_0"}}};

Format plain(int32_t type, Storage storage) {
    return {type, storage, HALATION_DTYPE_NONE, 1, 0, 0, 0, 15, 0, 0, 0};
}

int32_t read_packing(Format &format, const Side &side) {
    const Argument &rows = side.rows;
    const auto [storage, name] = kPacked.at(side.format - 1);
    if (rows.type() != HALATION_U8)
        refuse(side.format_name, " is ", name, ", but ", rows.name(), " has type ", only(rows.type()),
               "; a packed one must be u8");
    const auto [channels, bytes] = packing_of(storage);
    const int32_t row = rows[rows.rank() - 1];
    if (row == 0 || row % bytes != 0 || row / bytes > kMaxKeyDim / channels)
        refuse(rows.name(), " has shape ", rows.shape(), ", so its rows have ", row, " bytes; in ", name,
               " that must be a multiple of ", bytes, ", up to ", kMaxKeyDim / channels * bytes);
    format = plain(HALATION_U8, storage);
    return row / bytes * channels;
}

void read_block_scales(Format &format, const Side &side, int32_t channels) {
    const Argument &rows = side.rows, &scales = side.block_scale;
    if (format.type != HALATION_F8_E4M3FN && format.storage != Storage::e2m1)
        refuse(scales.name(), " is given, but ", rows.name(), " is neither f8_e4m3fn nor e2m1");
    const int last = rows.rank() - 1;
    scales.expect(kScaleTypes, rows.rank(), rows.rank(),
                  "the cache's shape, with a last extent of one for each block");
    if (!std::equal(rows.shape().extents, rows.shape().extents + last, scales.shape().extents))
        refuse(scales.name(), " has shape ", scales.shape(), " and ", rows.name(), " has ", rows.shape(),
               "; they may differ only in the last extent");
    const int32_t blocks = scales[last];
    if (blocks == 0 || channels % blocks != 0 || channels / blocks < kLeastBlockChannels)
        refuse(scales.name(), " has shape ", scales.shape(), "; its last extent must divide the ", channels,
               " channels of ", rows.name(), " into equal blocks of ", kLeastBlockChannels, " or more");
    if (format.storage == Storage::fp8) format = plain(format.type, Storage::scaled_e4m3);
    format.scale_type = scales.type();
    format.blocks = blocks;
    format.block_channels = channels / blocks;
    format.per_block = (1 << kBlockShift) / format.block_channels + 1;
}

}  // namespace

Format format_of(int32_t type) {
    const auto fp8 = [&](int32_t fraction_bits, int32_t bias, float largest, int32_t nan_mask,
                         int32_t nan_code) {
        return Format{type,     Storage::fp8, HALATION_DTYPE_NONE, 1, 0, 0, fraction_bits, bias, largest,
                      nan_mask, nan_code};
    };
    if (type == HALATION_F8_E4M3FN) return fp8(3, 7, 448, 0x7f, 0x7f);
    if (type == HALATION_F8_E4M3FNUZ) return fp8(3, 8, 240, 0xff, 0x80);
    if (type == HALATION_F8_E5M2) return fp8(2, 15, 57344, 0x7c, 0x7c);
    return plain(type, type == HALATION_BF16  ? Storage::bf16
                       : type == HALATION_F16 ? Storage::f16
                                              : Storage::f32);
}

int32_t read_format(Format &format, const Side &side, int32_t query_type, int rank, const char *form) {
    const Argument &rows = side.rows;
    if (is_fp8(query_type)) {
        expect_plain(side, "the queries are FP8");
        rows.expect(only(query_type), rank, rank, form);
    } else {
        expect_option(
            side.format_name, side.format, HALATION_FORMAT_Q4_0,
            "HALATION_FORMAT_NONE, HALATION_FORMAT_E2M1, HALATION_FORMAT_Q8_0 or HALATION_FORMAT_Q4_0");
        rows.expect(wide_types_for(query_type) | kFp8Types | only(HALATION_U8), rank, rank, form);
    }
    if (side.format == HALATION_FORMAT_NONE && rows.type() == HALATION_U8)
        refuse(rows.name(), " has type u8, so ", side.format_name, " must say how it is packed");
    format = format_of(rows.type());
    const int32_t channels =
        side.format == HALATION_FORMAT_NONE ? rows[rank - 1] : read_packing(format, side);
    if (side.block_scale.present()) read_block_scales(format, side, channels);
    return channels;
}

void expect_plain(const Side &side, const char *reason) {
    side.block_scale.expect_absent(reason);
    if (side.format != HALATION_FORMAT_NONE) refuse(side.format_name, " is given, but ", reason);
}

}  // namespace halation::internal
