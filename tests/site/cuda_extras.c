/* Four functions that Open MPI's CUDA support links against and the emulator lacks. Preloaded, they let it load. It
 * takes their error to mean memory of an ordinary kind. */
enum { NOT_SUPPORTED = 801 };

#define REFUSE(name)                                                                                                   \
    __attribute__((visibility("default"))) int name(void)                                                              \
    {                                                                                                                  \
        return NOT_SUPPORTED;                                                                                          \
    }

REFUSE(cuMemGetAccess)
REFUSE(cuMemGetAllocationPropertiesFromHandle)
REFUSE(cuMemPoolGetAccess)
REFUSE(cuMemRetainAllocationHandle)
