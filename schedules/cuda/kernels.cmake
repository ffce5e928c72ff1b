# The CUDA part of the kernel list.
# Hopper and sm_100 have 228 KiB of shared memory, and share their kernels on mma.sync.
set(roomy sm_90a sm_100)
# No tuned kernel may spill. That is the only reason for each park_plan and recompute here, and for most of the f16:.
# These have a kernel for every call. sm_86's cards take the general ones from sm_80.
set(cuda sm_80 ${roomy} sm_120)

set(streaming stages=3 hold_queries=1 merge_pieces=64 busy_percent=72)
set(by_64_keys ${streaming} keys=64 item_cost=128 least_share=128)
_halation_gpu_tile(decode "${roomy}" 64 cuda_mma "${every}" ${by_64_keys} column_warps=2 resident=4)
set(decode_128 ${by_64_keys} column_warps=4 chains=2 resident=2 split_cost=320)
_halation_gpu_tile(decode "${roomy}" 128 cuda_mma "${every}" ${decode_128})
# Most groups fit half a tile.
_halation_gpu_tile(decode8 "${roomy}" 128 cuda_mma "${every}" ${decode_128} rows=8)
# A few tokens for each request would otherwise read their keys once for every 16 rows.
_halation_gpu_tile(decode32 "${roomy}" 128 cuda_mma "${every}" ${decode_128} rows=32)
set(decode_256 ${streaming} keys=32 column_warps=4 chains=4 resident=2 item_cost=64 least_share=64 merge_channels=16)
_halation_gpu_tile(decode "${roomy}" 256 cuda_mma "${every}" ${decode_256})
_halation_gpu_tile(decode "${roomy}" 512 cuda_mma "${every}" keys=16 column_warps=2 chains=4 stages=2 resident=2
  item_cost=96)
_halation_gpu_tile(decode_fp8 "${roomy}" "64;128" cuda_mma "${every_fp8}" keys=32 stages=2 resident=8 hold_queries=1)
_halation_gpu_tile(decode8_fp8 "${roomy}" 128 cuda_mma "${every_fp8}" rows=8 keys=32 chains=2 stages=3 resident=8
  hold_queries=1)
_halation_two_tiles(decode32_fp8 sm_90a sm_100 128 cuda_mma "${every_fp8}" rows=32 keys=32 column_warps=2 stages=4 resident=4
  hold_queries=1 item_cost=128 recompute=1 f16:park_plan=1 BUT row_warps=2 column_warps=1 stages=3 recompute=0 park_plan=0)
_halation_gpu_tile(decode_fp8 "${roomy}" 256 cuda_mma "${every_fp8}" keys=16 stages=2 resident=8)
_halation_gpu_tile(decode "${roomy}" 192/128 cuda_mma "${every}" ${decode_128} stages=2)
# A `whole` kernel's value is its whole key. It also serves a latent that has no rope.
set(mla keys=64 column_warps=8 chains=2 stages=2 resident=1 hold_queries=1 merge_channels=16 merge_pieces=40 middle_merge=1)
# sm_100 would spill if it held the queries.
macro(_halation_roomy_mla name dims options)
  _halation_two_tiles(${name} sm_90a sm_100 ${dims} cuda_mma "${options}" ${mla} ${ARGN} BUT hold_queries=0)
endmacro()
_halation_roomy_mla(mla 512+64 "${every}" f16:park_plan=1)
_halation_two_tiles(mla sm_90a sm_100 256+64 cuda_mma "${every}" ${mla} column_warps=4 resident=2 BUT park_plan=1)
_halation_roomy_mla(mla_whole 448+64 "${every};rope_is_value")
set(mla_fp8 keys=128 column_warps=8 chains=2 stages=2 resident=1 item_cost=96 merge_channels=16 merge_pieces=40 middle_merge=1)
_halation_gpu_tile(mla_fp8 "${roomy}" 512+64 cuda_mma "${every_fp8}" ${mla_fp8})
_halation_gpu_tile(mla_whole_fp8 "${roomy}" 448+64 cuda_mma "${every_fp8};rope_is_value" ${mla_fp8})
# Decode with lists, ranges or a mask. With lists it is prefill too, a token at a time.
_halation_gpu_tile(sparse "${roomy}" 128 cuda_mma "${every};${sparse}" ${decode_128})
_halation_gpu_tile(sparse "${roomy}" 64 cuda_mma "${every};${sparse}" ${by_64_keys} column_warps=2 resident=4)
_halation_gpu_tile(sparse "${roomy}" 256 cuda_mma "${every};${sparse}" ${decode_256})
_halation_gpu_tile(sparse_fp8 "${roomy}" 128 cuda_mma "${every_fp8};${sparse}" keys=32 stages=2 resident=8 hold_queries=1)
_halation_roomy_mla(mla_sparse 512+64 "${every};${sparse}" park_plan=1 f16:hold_queries=0)
_halation_roomy_mla(mla_whole_sparse 448+64 "${every};${sparse};rope_is_value" f16:park_plan=1)
# With lists alone, a key's address takes half the instructions.
_halation_roomy_mla(mla_lists 512+64 "lists;ranges" recompute=1)
_halation_roomy_mla(mla_whole_lists 448+64 "lists;ranges;rope_is_value")
# The blocked layout, and whatever is too rare for a kernel of its own.
_halation_gpu_tile(general "${roomy}" 128 cuda_mma "general;${every}" keys=32 stages=2 resident=6)
_halation_gpu_tile(unaligned "${roomy}" 128 cuda_mma "unaligned;${every}" keys=64 column_warps=4 stages=1 resident=4)
_halation_gpu_tile(general "${roomy}" "512;576/512" cuda_mma "general;${every};${sparse}" keys=32 column_warps=2 stages=1 resident=2)
_halation_gpu_tile(general_fp8 "${roomy}" 128 cuda_mma "general;${every_fp8}" keys=32 stages=2 resident=8
  hold_queries=1)
_halation_gpu_tile(general8_fp8 "${roomy}" 128 cuda_mma "general;${every_fp8}" rows=8 keys=32 stages=3 resident=8
  hold_queries=1)
_halation_gpu_tile(general_fp8 "${roomy}" "512;576/512" cuda_mma "${rare_fp8}" keys=32 column_warps=2 stages=2
  resident=2)
_halation_gpu_tile(unaligned "${roomy}" 512+64 cuda_mma "unaligned;${every}" keys=64 column_warps=8 chains=2 stages=1
  resident=2)
set(general_mla keys=32 column_warps=4 stages=1 resident=2)
_halation_gpu_tile(general "${roomy}" 512+64 cuda_mma "general;softcap;biases;${sparse}" ${general_mla})
_halation_gpu_tile(general_fp8 "${roomy}" 512+64 cuda_mma "${rare_fp8}" ${general_mla})
_halation_gpu_tile(general_whole "${roomy}" 512+64 cuda_mma "general;softcap;biases;rope_is_value;${sparse}" ${general_mla})
_halation_gpu_tile(general_whole_fp8 "${roomy}" 512+64 cuda_mma "${rare_fp8};rope_is_value" ${general_mla})
# These decode whatever format the call has as they load it.
_halation_gpu_tile(any_format "${roomy}" 128 cuda_mma "${any_format}" rows=32 keys=64 row_warps=2 column_warps=4 stages=1 resident=2)
_halation_gpu_tile(any_format "${roomy}" 576/512 cuda_mma "${any_format}" keys=32 column_warps=4 stages=1 resident=2)
_halation_gpu_tile(any_format "${roomy}" 512+64 cuda_mma "${any_format};rope_is_value" ${general_mla})

# At 64 channels the softmax takes longer than the products, so a third warpgroup pays on long requests.
_halation_gpu_tile(prefill sm_90a 64 cuda_wgmma also_contiguous rows=128 keys=128 stages=4 spare_registers=1)
_halation_gpu_tile(prefill192 sm_90a 64 cuda_wgmma also_contiguous rows=192 keys=96 stages=4 query_stages=1
  producer_registers=32)
_halation_gpu_tile(prefill sm_90a 80 cuda_wgmma also_contiguous rows=192 keys=96 stages=3 query_stages=1
  producer_registers=32)
_halation_gpu_tile(prefill sm_90a 96 cuda_wgmma also_contiguous rows=128 keys=128 spare_registers=1)
set(two_groups rows=128 keys=128 stages=3 query_stages=1)
# At 128 channels the computing warps need some of the producer's registers for the spare ones.
set(spare spare_registers=1 producer_registers=40)
_halation_gpu_tile(prefill sm_90a 128 cuda_wgmma also_contiguous ${two_groups} ${spare} box=8 mixed_heads=512)
# At 128 a third hides more of each softmax, but its tiles waste more of a causal diagonal and of the last round.
set(three_groups rows=192 keys=80 stages=3 turns=0 producer_registers=32)
_halation_gpu_tile(prefill192 sm_90a 128 cuda_wgmma also_contiguous ${three_groups} least_keys=3072)
# Several small CTAs on a processor hide each other's starts and ends, which are most of a short prompt's time.
set(in_step turns=0 overlap=0)
set(small rows=64 keys=64 ${in_step})
_halation_gpu_tile(prefill64 sm_90a 64 cuda_wgmma also_contiguous ${small} stages=3 resident=3 producer_registers=40
  suited_keys=384)
_halation_gpu_tile(prefill64 sm_90a 128 cuda_wgmma also_contiguous ${small} resident=2 suited_keys=192)
_halation_gpu_tile(prefill sm_90a 192/128 cuda_wgmma also_contiguous rows=128 keys=128 query_stages=1
  spare_registers=1)
_halation_gpu_tile(prefill sm_90a 256 cuda_wgmma also_contiguous rows=128 keys=80 query_stages=1 producer_registers=40)
_halation_gpu_tile(prefill_options sm_90a 64 cuda_wgmma "${every};${skips}" rows=128 keys=64 stages=4 spare_registers=1)
_halation_gpu_tile(prefill_options sm_90a 128 cuda_wgmma "${every};${skips}" rows=128 keys=64 stages=4 producer_registers=40
  recompute=1 f16:producer_registers=56)
_halation_gpu_tile(prefill_options sm_90a 256 cuda_wgmma "${every};${skips}" rows=128 keys=32 stages=4 query_stages=1
  producer_registers=40)
_halation_gpu_tile(prefill_ranges sm_90a 128 cuda_wgmma "also_contiguous;ranges" ${two_groups} ${spare})
_halation_gpu_tile(prefill_masked sm_90a 128 cuda_wgmma "also_contiguous;packed_mask;ranges" rows=128 keys=128)
_halation_gpu_tile(prefill_softcap sm_90a 128 cuda_wgmma "also_contiguous;softcap" ${two_groups} expect_options=1)
_halation_gpu_tile(prefill_softcap sm_90a 256 cuda_wgmma "also_contiguous;softcap" rows=128 keys=64 query_stages=1
  expect_options=1)
_halation_gpu_tile(prefill192_softcap sm_90a 128 cuda_wgmma "also_contiguous;softcap" ${three_groups} expect_options=1
  least_keys=2048 f16:keys=64)
_halation_gpu_tile(prefill_alibi sm_90a 128 cuda_wgmma "also_contiguous;alibi" rows=128 keys=128 expect_options=1 ${spare})
_halation_gpu_tile(prefill_blocked sm_90a 128 cuda_wgmma "also_contiguous;general" rows=128 keys=128 stages=3 ${in_step})
_halation_gpu_tile(prefill_unaligned sm_90a 128 cuda_wgmma "also_contiguous;unaligned" rows=192 keys=96 ${in_step})
set(mla_wide ${small} column_groups=2 query_stages=0 middle_merge=1)
set(one_scorer ${mla_wide} one_scorer=1)
_halation_gpu_tile(prefill sm_90a 512 cuda_wgmma also_contiguous ${one_scorer} stages=1)
_halation_gpu_tile(mla_wide sm_90a "256+64;512+64" cuda_wgmma also_contiguous ${one_scorer})
_halation_gpu_tile(mla_wide_whole sm_90a 448+64 cuda_wgmma "also_contiguous;rope_is_value" ${one_scorer}
  producer_registers=72 park_plan=1)
_halation_gpu_tile(mla_wide_lists sm_90a 512+64 cuda_wgmma lists ${one_scorer} park_plan=1)
_halation_gpu_tile(mla_wide_whole_lists sm_90a 448+64 cuda_wgmma "lists;rope_is_value" ${one_scorer} park_plan=1)

# The warps widen FP8 together, so they cannot take turns. A bulk copy needs rows of a multiple of 128 bytes.
_halation_gpu_tile(prefill_fp8 sm_90a 64 cuda_wgmma "${every_fp8};${skips}" rows=128 keys=64 stages=4 box=0 ${in_step})
_halation_gpu_tile(prefill_fp8 sm_90a 128 cuda_wgmma "${every_fp8};${skips}" rows=128 keys=80 producer_registers=40
  recompute=1 ${in_step} f16:keys=64 f16:producer_registers=56)
_halation_gpu_tile(prefill64_fp8 sm_90a 128 cuda_wgmma "${every_fp8};${skips}" ${small} resident=2 producer_registers=40
  f16:keys=48)
_halation_gpu_tile(prefill_fp8 sm_90a 256 cuda_wgmma "${every_fp8};${skips}" rows=128 keys=32 stages=4 query_stages=1
  recompute=1 ${in_step})
set(widening_warps box=0 producer_registers=72 speculate=0 recompute=1)
# With f16 every warp needs the unit of the weights, which one group cannot hand over.
_halation_gpu_tile(mla_wide_fp8 sm_90a 512+64 cuda_wgmma fp8 ${one_scorer} ${widening_warps} f16:one_scorer=0)

# The rest are for the caches that engines keep.
set(one_warp rows=8 keys=32 stages=3 resident=8 hold_queries=1)
set(two_warps rows=8 keys=64 column_warps=2 stages=3 resident=4 hold_queries=1)

# Widening binds these. A branch on the kind of FP8 would cost 4 to 8%, and the card widens a pair to f16 in one
# instruction, where bf16 takes four.
macro(_halation_e4m3_tile name dims schedule options)
  set(targets ${roomy})
  if("${schedule}" STREQUAL "cuda_wgmma")
    set(targets sm_90a)
  endif()
  _halation_bf16_tile(${name} "${targets}" "${dims}" ${schedule} "${options}" f16_products=1 ${ARGN})
endmacro()
set(by_16_keys keys=16 stages=3 resident=8 hold_queries=1)
_halation_e4m3_tile(decode8_e4m3 128 cuda_mma "${e4m3};softcap;biases" ${two_warps} item_cost=128 least_share=128)
_halation_e4m3_tile(decode8_e4m3 256 cuda_mma "${e4m3}" ${decode_256} rows=8 keys=64 merge_pieces=64)
_halation_typed_tile(general8_e4m3 "${roomy}" bf16 128 cuda_mma "general;${e4m3};softcap;biases" ${two_warps} f16_products=1)
_halation_e4m3_tile(decode_e4m3 256 cuda_mma "${e4m3}" ${by_16_keys} resident=6)
_halation_e4m3_tile(prefill_e4m3 128 cuda_wgmma "${e4m3}" rows=128 keys=96 stages=4 query_stages=0 widen_in_producer=1
  producer_registers=88 recompute=1)
set(widened_256 rows=128 keys=48 query_stages=0 widen_in_producer=1 producer_registers=72 recompute=1)
_halation_e4m3_tile(prefill_e4m3 256 cuda_wgmma "${e4m3}" ${widened_256})
_halation_e4m3_tile(mla_e4m3 512+64 cuda_mma "${e4m3};softcap;biases" ${mla_fp8} keys=64 column_warps=4 chains=4 resident=2)
_halation_e4m3_tile(mla_wide_e4m3 512+64 cuda_wgmma "${e4m3}" ${one_scorer} widen_in_producer=1 producer_registers=88
  recompute=1)

_halation_e4m3_tile(decode8_fp8q 128 cuda_mma "${fp8_queries}" ${two_warps} item_cost=128 least_share=128)
_halation_e4m3_tile(decode_fp8q "128;256" cuda_mma "${fp8_queries}" ${by_16_keys})
_halation_e4m3_tile(prefill_fp8q 128 cuda_wgmma "${fp8_queries}" rows=128 keys=112 stages=3 producer_registers=88 recompute=1)
_halation_e4m3_tile(prefill_fp8q 256 cuda_wgmma "${fp8_queries}" ${widened_256})
_halation_e4m3_tile(mla_fp8q 512+64 cuda_mma "${fp8_queries}" ${mla_fp8} hold_queries=1 chains=1)
# Products in f16 would take 0.87 of the time, but lose a key's weight when another is 2^37 times as large.
_halation_bf16_tile(mla_wide_fp8q sm_90a 512+64 cuda_wgmma "${fp8_queries}" ${one_scorer} stages=1 ${widening_warps})

# A kernel for a packed or block-scaled cache takes one head dimension.
_halation_gpu_tile(decode8_nvfp4 "${roomy}" 128 cuda_mma "nvfp4;head_scales;${every}" ${one_warp} resident=12)
_halation_bf16_tile(decode8_mxfp4 "${roomy}" 128 cuda_mma "mxfp4;${every}" ${one_warp} resident=12)
set(fitting_q8_0 resident=7)
foreach(format q8_0 q4_0 q8_0_q4_0)
  _halation_bf16_tile(decode8_${format} sm_90a 128 cuda_mma "${format};${every}" ${one_warp} ${fitting_${format}} park_plan=1)
  _halation_bf16_tile(decode8_${format} sm_100 128 cuda_mma "${format};${every}" ${one_warp} keys=16 stages=4)
endforeach()
_halation_typed_tile(decode8_q8_0_keys "${roomy}" f16 128 cuda_mma "q8_0_keys;head_scales;${every}" ${one_warp} stages=2)
foreach(format nvfp4 mxfp4)
  _halation_bf16_tile(prefill_${format} sm_90a 128 cuda_wgmma "${format};also_contiguous" rows=128 keys=96 stages=3
    widen_in_producer=1 producer_registers=104)
endforeach()
_halation_bf16_tile(mla_656 "${roomy}" 512+64 cuda_mma "${rows_656};ranges" ${mla} column_warps=4 chains=4 resident=2
  hold_queries=0 item_cost=96)
_halation_bf16_tile(mla_584 sm_90a 448+64 cuda_mma "${rows_584};ranges" ${mla} stages=3 widen=1)
_halation_bf16_tile(mla_584 sm_100 448+64 cuda_mma "${rows_584};ranges" ${mla} stages=3 widen=1 park_plan=1)
# Block scales make widening too much work for the producer.
_halation_bf16_tile(mla_wide_656 sm_90a 512+64 cuda_wgmma "${rows_656}" ${one_scorer} stages=1 producer_registers=40
  park_plan=1)
_halation_bf16_tile(mla_wide_584 sm_90a 448+64 cuda_wgmma "${rows_584}" ${one_scorer} stages=1 park_plan=1)
_halation_gpu_tile(prefill_any_format sm_90a 128 cuda_wgmma "any_format;unaligned;${every};${skips}" rows=128 keys=64 stages=1
  ${in_step})

set(select GENERATOR select_keys TARGETS sm_90a DIMS 128 SCHEDULE gpu_select OPTIONS also_contiguous ranges)
list(APPEND HALATION_KERNEL_LIST
  KERNEL select TYPES bf16 f16 ${select} PARAMETERS warps=8 keys=256 stages=3 hold_queries=0
  # Two CTAs on a processor hide each other's sums over the heads.
  KERNEL select_fp8 TYPES bf16 ${select} fp8 fp8_queries only_e4m3 PARAMETERS warps=8 keys=256 stages=3 resident=2 wgmma=1 hold_queries=0)
_halation_select(select_general "${cuda}" gpu_select "also_contiguous;ranges;general" warps=4 stages=1 resident=2 hold_queries=0)

include("${CMAKE_CURRENT_LIST_DIR}/mma_kernels.cmake")
