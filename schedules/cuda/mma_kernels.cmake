# The kernels of the NVIDIA chips that have no wgmma. A processor of sm_80 has 164 KiB of shared memory, and one of
# the small chips 100, whose parameters follow BUT. Each CTA takes a KiB more than its own.
set(small_chips sm_86 sm_120)
macro(_halation_mma name dims options)
  _halation_two_tiles(${name} sm_80 "${small_chips}" "${dims}" cuda_mma "${options}" ${ARGN})
endmacro()
macro(_halation_general_mma name dims options)
  _halation_two_tiles(${name} sm_80 sm_120 "${dims}" cuda_mma "${options}" ${ARGN})
endmacro()

# ---- Decode ----

# A small chip has room for only one CTA with three stages, which must then keep memory busy by itself.
set(alone resident=1 busy_percent=100)
_halation_mma(decode 64 "${every}" ${by_64_keys} column_warps=2 resident=3
  BUT keys=32 column_warps=1 resident=4 busy_percent=100)
_halation_two_tiles(decode sm_80 sm_86 128 cuda_mma "${every}" ${decode_128} stages=2 BUT stages=3 ${alone})
_halation_gpu_tile(decode sm_120 128 cuda_mma "${every}" ${decode_128} stages=2 ${alone} producer=1)
# A lone warp needs no barrier, so it keeps all of its stages in flight.
_halation_gpu_tile(decode8 sm_86 128 cuda_mma "${every}" ${decode_128} rows=8 keys=16 column_warps=1 stages=2 resident=5
  busy_percent=100 least_share=48 split_cost=96 item_cost=64)
_halation_mma(decode32 128 "${every}" rows=32 row_warps=2 keys=32 stages=3 resident=3 hold_queries=1 BUT resident=2)
_halation_mma(decode 256 "${every}" ${decode_256} stages=2 BUT stages=3 ${alone})
_halation_mma(decode 512 "${every}" keys=16 column_warps=2 chains=2 stages=2 resident=2 item_cost=96 BUT resident=1)
_halation_mma(sparse 128 "${every};${sparse}" ${decode_128} stages=2 BUT stages=3 ${alone})

_halation_mma(decode_fp8 64 "${every_fp8}" keys=32 stages=2 resident=8 hold_queries=1)
_halation_mma(decode_fp8 128 "${every_fp8}" keys=32 stages=2 resident=8 hold_queries=1 BUT resident=5)
_halation_mma(decode32_fp8 128 "${every_fp8}" rows=32 row_warps=2 keys=32 stages=3 resident=4 hold_queries=1
  item_cost=128 BUT column_warps=2 keys=64 stages=2 resident=2)
_halation_mma(decode_fp8 256 "${every_fp8}" keys=16 stages=2 resident=6 BUT resident=3)
_halation_mma(decode8_nvfp4 128 "nvfp4;head_scales;${every}" ${one_warp} BUT resident=6)

# ---- MLA ----

set(mla_by_32 keys=32 column_warps=4 chains=4 stages=2 item_cost=96)
set(mla_sizes ${mla_by_32} keys=16 column_warps=2 chains=2 stages=3 resident=2 BUT ${mla_by_32} resident=1)
_halation_mma(mla 512+64 "${every}" ${mla_sizes})
_halation_mma(mla_whole 448+64 "${every};rope_is_value" ${mla_sizes})
_halation_mma(mla_sparse 512+64 "${every};${sparse}" ${mla_sizes})
_halation_mma(mla_fp8 512+64 "${every_fp8}" ${mla_by_32} stages=3 resident=2 BUT resident=1)
_halation_bf16_tile(mla_656 sm_80 512+64 cuda_mma "${rows_656};ranges" ${mla_by_32} resident=2)
_halation_bf16_tile(mla_656 "${small_chips}" 512+64 cuda_mma "${rows_656};ranges" ${mla_by_32} stages=3)
_halation_bf16_tile(mla_584 "sm_80;${small_chips}" 448+64 cuda_mma "${rows_584};ranges" ${mla_by_32} widen=1)

# ---- Prefill ----

# Ampere cannot hand a producer's registers to the computing warps, so it has one only where four of those will do.
# With 32 rows in a warp, each operand that it reads from shared memory serves two products.
set(ampere sm_80 sm_86)
set(two_ctas rows=64 row_warps=4 resident=2)
set(staggered stages=1 stagger=1)
set(four_and_producer rows=64 keys=64 row_warps=4 stages=1 producer=1)
_halation_gpu_tile(prefill "${ampere}" 64 cuda_mma also_contiguous ${two_ctas} rows=128 keys=64 hold_queries=1
  speculate=1)
_halation_two_tiles(prefill sm_80 sm_86 128 cuda_mma also_contiguous ${two_ctas} rows=128 keys=48 speculate=1
  f16:keys=32 f16:stages=3 BUT keys=32 ${staggered})
_halation_two_tiles(prefill sm_80 sm_86 192/128 cuda_mma also_contiguous ${two_ctas} keys=64 ${staggered} speculate=1
  BUT keys=32)
_halation_gpu_tile(prefill "sm_80;sm_120" 256 cuda_mma also_contiguous ${four_and_producer} speculate=1)
_halation_gpu_tile(prefill sm_86 256 cuda_mma also_contiguous ${four_and_producer} speculate=1 f16:speculate=0)
_halation_gpu_tile(prefill_options "${ampere}" "64;128" cuda_mma "${every};${skips}" ${two_ctas} keys=32)
_halation_gpu_tile(prefill_options "${ampere};sm_100;sm_120" 256 cuda_mma "${every};${skips}" ${four_and_producer} keys=16
  stages=4)
_halation_gpu_tile(prefill_fp8 "${ampere};sm_100;sm_120" 128 cuda_mma "${every_fp8};${skips}" ${two_ctas} keys=32)
_halation_two_tiles(prefill_fp8 "sm_80;sm_100" "${small_chips}" 256 cuda_mma "${every_fp8};${skips}" ${two_ctas} keys=16
  stages=3 BUT keys=32 column_warps=2 resident=1)

# With a producer, warps wait only for their keys, so one's softmax runs beside another's products.
macro(_halation_blackwell name dims options)
  _halation_two_tiles(${name} sm_100 sm_120 "${dims}" cuda_mma "${options}" rows=128 row_warps=8 producer=1 ${ARGN})
endmacro()
_halation_blackwell(prefill 64 also_contiguous keys=128 stages=3 query_stages=2 hold_queries=1 speculate=1
  BUT stages=2 query_stages=1)
_halation_blackwell(prefill 128 also_contiguous keys=64 stages=4 query_stages=2 hold_queries=1 speculate=1
  BUT stages=2 query_stages=1)
_halation_blackwell(prefill 192/128 also_contiguous keys=64 stages=3 speculate=1 BUT stages=1)
_halation_gpu_tile(prefill sm_100 256 cuda_mma also_contiguous ${four_and_producer} stages=2 speculate=1)
_halation_blackwell(prefill_options "64;128" "${every};${skips}" keys=64 stages=4 BUT stages=2)

# ---- The blocked layout, and whatever is too rare for a kernel of its own ----

_halation_general_mma(general 128 "general;${every}" keys=32 stages=2 resident=4 BUT resident=2)
_halation_general_mma(general "512;576/512" "general;${every};${sparse}" keys=32 column_warps=2 stages=1)
_halation_general_mma(general_fp8 128 "general;${every_fp8}" keys=32 stages=2 resident=8 hold_queries=1 BUT resident=5)
_halation_general_mma(general_fp8 "512;576/512" "${rare_fp8}" keys=32 column_warps=2 stages=2)
_halation_general_mma(general 512+64 "general;softcap;biases;${sparse}" ${general_mla} BUT resident=1)
_halation_general_mma(general_fp8 512+64 "${rare_fp8}" ${general_mla})
_halation_general_mma(general_whole 512+64 "general;softcap;biases;rope_is_value;${sparse}" ${general_mla} BUT resident=1)
_halation_general_mma(general_whole_fp8 512+64 "${rare_fp8};rope_is_value" ${general_mla})
_halation_general_mma(any_format 128 "${any_format}" rows=32 keys=64 row_warps=2 column_warps=4 stages=1 resident=2
  BUT resident=1)
_halation_general_mma(any_format 576/512 "${any_format}" keys=32 column_warps=4 stages=1)
_halation_general_mma(any_format 512+64 "${any_format};rope_is_value" ${general_mla} BUT resident=1)

_halation_select(select "sm_80;sm_100" gpu_select "also_contiguous;ranges" warps=8 stages=2)
_halation_select(select sm_120 gpu_select "also_contiguous;ranges" warps=8 stages=2 hold_queries=0)
