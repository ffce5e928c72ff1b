# The one list of kernels. The libraries, the dispatch table and the tests all come from it.
# cmake/kernels.cmake describes the format.
set(HALATION_KERNEL_LIST "")

# ---- CPU ----

# ---- CUDA ----

# ---- AMDGPU ----
