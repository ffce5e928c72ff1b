// Which kernel targets each card runs. cmake/targets.cmake says the same for the build.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace halation::internal {

// Best first, for a compute capability of 8.0 or later. Every card can run sm_80, if need be from its PTX.
inline std::vector<std::string> cuda_targets(int major, int minor) {
    if (major == 8 && (minor == 6 || minor == 9)) return {"sm_86", "sm_80"};
    if (major == 9 && minor == 0) return {"sm_90a", "sm_80"};
    if (major == 10 && minor != 1) return {"sm_100", "sm_80"};
    if (major == 12) return {"sm_120", "sm_80"};
    return {"sm_80"};
}

// Best first, for a chip such as "gfx1151". gfx11 and gfx12 are LLVM's generic processors.
inline std::vector<std::string> hip_targets(const std::string &chip) {
    if (chip == "gfx1100") return {chip, "gfx11"};
    for (const char *rdna3 : {"gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"})
        if (chip == rdna3) return {"gfx11"};
    if (chip == "gfx1200" || chip == "gfx1201") return {"gfx12"};
    return {chip};
}

// Whether a profile's kernel for one target may take the calls of another's. Release 0.1 ran sm_80 on every
// NVIDIA card but Hopper, so its profiles for those cards have that target.
inline bool may_replace(std::string_view tuned, std::string_view usual) {
    return tuned == usual || (tuned == "sm_80" && usual != "sm_90a");
}

// Such code runs on every chip of a family, which drivers know from CUDA 12.9 on.
inline bool is_for_a_family(std::string_view target) { return target == "sm_100" || target == "sm_120"; }

// Code for Ampere has no instruction with which to wait for an earlier launch, even on a later card.
inline bool can_start_early(std::string_view target) { return target == "sm_90a" || is_for_a_family(target); }

}  // namespace halation::internal
