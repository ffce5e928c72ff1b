_halation_gpu_generator(cuda mma.cpp wgmma.cpp)
