/* Embed the compiled kernels. A build without nvcc has a placeholder, which only the emulator accepts. */
#ifdef GYRE_FATBIN
#define CONTENT ".incbin \"" GYRE_FATBIN "\"\n"
const int gyre_kernel_image_is_real = 1;
#else
#define CONTENT ".asciz \"gyre was built without CUDA\"\n"
const int gyre_kernel_image_is_real = 0;
#endif

__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl gyre_kernel_image\n"
        ".hidden gyre_kernel_image\n"
        "gyre_kernel_image:\n" CONTENT ".popsection\n");
