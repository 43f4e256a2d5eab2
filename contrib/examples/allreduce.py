#!/usr/bin/env python3
"""Sum an array in device memory over all ranks, with mpi4py 3.1 or later, and check the result.

    mpirun -n 4 python3 allreduce.py

The array is CuPy's where CuPy works, and otherwise comes from the CUDA driver. To mpi4py the two look the same.
"""

import ctypes
import sys
from array import array
from typing import Any

from mpi4py import MPI  # type: ignore[import-not-found, import-untyped, unused-ignore]

COUNT = 100_000


class DriverArray:
    """Doubles in device memory, with as much of a CuPy array's interface as this example needs."""

    def __init__(self, values: list[float], rank: int) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        devices, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGetCount", ctypes.byref(devices))
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), rank % devices.value)
        self.call("cuCtxSetCurrent", context)

        self.host = array("d", values)
        self.host_address = ctypes.c_void_p(self.host.buffer_info()[0])
        self.address = ctypes.c_void_p()
        self.bytes = ctypes.c_size_t(len(values) * self.host.itemsize)
        self.call("cuMemAlloc_v2", ctypes.byref(self.address), self.bytes)
        self.call("cuMemcpy", self.address, self.host_address, self.bytes)
        self.call("cuCtxSynchronize")
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (self.address.value, False),
            "shape": (len(values),),
            "typestr": "<f8",
        }

    def call(self, name: str, *arguments: object) -> None:
        if error := getattr(self.driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {error}")

    def tolist(self) -> list[float]:
        self.call("cuMemcpy", self.host_address, self.address, self.bytes)
        return self.host.tolist()


def to_device(values: list[float], rank: int) -> Any:
    try:
        import cupy  # type: ignore[import-not-found, import-untyped, unused-ignore]

        cupy.cuda.Device(rank % cupy.cuda.runtime.getDeviceCount()).use()
    except (ImportError, RuntimeError):
        return DriverArray(values, rank)
    on_device = cupy.array(values)
    cupy.cuda.get_current_stream().synchronize()
    return on_device


def main() -> int:
    world = MPI.COMM_WORLD
    sums = to_device([float(i * (world.rank + 1)) for i in range(COUNT)], world.rank)

    world.Allreduce(MPI.IN_PLACE, sums, op=MPI.SUM)

    factor = world.size * (world.size + 1) // 2
    right = world.allreduce(sums.tolist() == [i * factor for i in range(COUNT)], op=MPI.LAND)
    if world.rank == 0:
        print(f"{COUNT} sums on {world.size} ranks: the answer is {'right' if right else 'WRONG'}")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
