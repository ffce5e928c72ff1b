halation-profile 1
target=x86_64 phase=decode head_dim=64 group=3 type=bf16 generator=paged_attention dims=512 schedule=cpu_decode parameters=keys=16,rows=1
target=x86_64 phase=decode head_dim=64 group=3 type=bf16 generator=paged_attention dims=512 schedule=cpu_decode parameters=keys=16,rows=2
