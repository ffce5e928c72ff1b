# A toolchain file for the AArch64 cross compiler of Debian and Ubuntu. Programs run under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

find_program(HALATION_QEMU qemu-aarch64)
if(HALATION_QEMU)
  set(CMAKE_CROSSCOMPILING_EMULATOR "${HALATION_QEMU}" -L /usr/aarch64-linux-gnu)
endif()
