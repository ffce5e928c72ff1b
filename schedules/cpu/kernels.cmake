# The CPU part of the kernel list.
# Head dimensions are run-time values here, and options cost nothing while they are off. Kernels that differ
# only in Q's type, or in being MLA, share their inner pipelines.

# Adds one tile for each kind of cache, and for MLA if `dims` has it.
macro(_halation_cpu_tile name targets types dims schedule)
  foreach(cache "" _fp8)
    string(REPLACE "_" "" fp8 "${cache}")
    foreach(each ${dims})
      set(generator paged_attention)
      if(each MATCHES "[+]")
        set(generator mla_decode)
      endif()
      list(APPEND HALATION_KERNEL_LIST KERNEL ${name}${cache} GENERATOR ${generator} TARGETS ${targets}
        TYPES ${types} DIMS ${each} SCHEDULE ${schedule} OPTIONS general ${every} ${sparse} ${fp8}
        PARAMETERS ${ARGN})
    endforeach()
  endforeach()
endmacro()

set(cpu_whole x86_64 avx2 avx512 neon)
set(cpu_types bf16 f16 f32)
_halation_cpu_tile(decode1 "avx2;avx512;neon" "${cpu_types}" 512 cpu_decode rows=1)
_halation_cpu_tile(decode4 "${cpu_whole}" "${cpu_types}" "512;512+64" cpu_decode rows=4)
_halation_cpu_tile(decode8 avx512 "${cpu_types}" "512;512+64" cpu_decode rows=8)
_halation_cpu_tile(prefill8 x86_64 "${cpu_types}" "512;512+64" cpu_prefill rows=8)
_halation_cpu_tile(prefill16 neon "${cpu_types}" "512;512+64" cpu_prefill rows=16)
# Two vectors of rows by six keys, or three by four, fill AVX2's 16 registers.
_halation_cpu_tile(prefill16 avx2 "${cpu_types}" "512;512+64" cpu_prefill rows=16 keys=48)
_halation_cpu_tile(prefill24 avx2 "${cpu_types}" "512;512+64" cpu_prefill rows=24 keys=48)
# One vector of rows would need a load for each product, which is slower than two tiles of decode8.
_halation_cpu_tile(prefill32 avx512 "${cpu_types}" "512;512+64" cpu_prefill rows=32)
_halation_cpu_tile(prefill48 avx512 "${cpu_types}" "512;512+64" cpu_prefill rows=48)
_halation_cpu_tile(prefill64 avx512 "${cpu_types}" "512;512+64" cpu_prefill rows=64 keys=48)
# These targets hold only what their instructions speed up, and leave the rest to avx512 or neon.
set(cpu_bf16 avx512_bf16 amx neon_bf16)
_halation_cpu_tile(decode1 "${cpu_bf16}" bf16 512 cpu_decode rows=1)
_halation_cpu_tile(decode4 "${cpu_bf16}" bf16 512 cpu_decode rows=4)
_halation_cpu_tile(prefill16 neon_bf16 bf16 "512;512+64" cpu_prefill rows=16 operands=bf16)
_halation_cpu_tile(prefill16 avx512_bf16 bf16 "512;512+64" cpu_prefill rows=16 operands=bf16)
_halation_cpu_tile(prefill32 avx512_bf16 bf16 "512;512+64" cpu_prefill rows=32 keys=128 operands=bf16)
set(amx_decode TARGETS amx TYPES bf16 SCHEDULE cpu_decode OPTIONS general ${every} ${sparse})
list(APPEND HALATION_KERNEL_LIST
  KERNEL decode16 GENERATOR paged_attention DIMS 512 ${amx_decode} PARAMETERS rows=16 keys=64 operands=amx
  # MLA reads each line twice, and prefetches it once.
  KERNEL decode16 GENERATOR mla_decode DIMS 512+64 ${amx_decode}
    PARAMETERS rows=16 keys=128 operands=amx prefetch=5
  # Long blocks update the state less often, but waste more beside a mask, a range or a short window. Longer
  # ones than these would outgrow the stack that the manual promises.
  KERNEL prefill32_long GENERATOR paged_attention TARGETS amx TYPES bf16 DIMS 512 SCHEDULE cpu_prefill
    OPTIONS general also_contiguous softcap PARAMETERS rows=32 keys=224 operands=amx)
_halation_cpu_tile(prefill16 amx bf16 "512;512+64" cpu_prefill rows=16 operands=amx)
_halation_cpu_tile(prefill32 amx bf16 "512;512+64" cpu_prefill rows=32 keys=128 operands=amx suited_keys=512)

# A prefill kernel for FP8 packs every other format too. Decode reads these where they lie.
foreach(format q8_0 q4_0 q8_0_q4_0 q8_0_keys nvfp4 mxfp4)
  foreach(rows 1 4)
    set(tuned KERNEL decode${rows}_${format} GENERATOR paged_attention DIMS 512 SCHEDULE cpu_decode
      OPTIONS general ${every} ${sparse} ${format} PARAMETERS rows=${rows})
    list(APPEND HALATION_KERNEL_LIST ${tuned} TARGETS avx2 avx512 neon TYPES bf16 f16
      ${tuned} TARGETS ${cpu_bf16} TYPES bf16)
  endforeach()
endforeach()

set(any_keys also_contiguous general ranges)
_halation_select(select x86_64 cpu_select "${any_keys}" rows=8)
_halation_select(select "avx2;neon" cpu_select "${any_keys}" rows=16)
_halation_select(select avx512 cpu_select "${any_keys}" rows=32)
_halation_select(select avx512_bf16 cpu_select "${any_keys}" rows=32 operands=bf16)
_halation_select(select neon_bf16 cpu_select "${any_keys}" rows=16 operands=bf16)
_halation_select(select amx cpu_select "${any_keys}" rows=32 operands=amx)

list(APPEND HALATION_KERNEL_LIST
  KERNEL merge GENERATOR merge_states TARGETS ${cpu_whole} TYPES ${cpu_types} DIMS 512 SCHEDULE cpu_merge
  KERNEL append GENERATOR append_kv TARGETS ${cpu_whole} TYPES ${cpu_types} DIMS 512 SCHEDULE cpu_append
  KERNEL append_fp8 GENERATOR append_kv TARGETS ${cpu_whole} TYPES ${cpu_types} DIMS 512 SCHEDULE cpu_append
    OPTIONS fp8
  KERNEL append_any GENERATOR append_any TARGETS ${cpu_whole} TYPES ${cpu_types} DIMS 512 SCHEDULE cpu_append
    OPTIONS unaligned any_format)
