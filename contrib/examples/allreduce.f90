! Sum an array in device memory over all ranks, with mpi_f08, and check the result.
!
! CUDA Fortran and OpenACC pass their device arrays to MPI in the same way. This program gets its array from the CUDA
! driver, so that any Fortran compiler builds it:
!
!     mpifort allreduce.f90 -lcuda -o allreduce && mpirun -n 4 ./allreduce
program allreduce
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    use mpi_f08
    implicit none

    interface
        integer(c_int) function cuInit(flags) bind(c, name="cuInit")
            import
            integer(c_int), value :: flags
        end function
        integer(c_int) function cuDeviceGetCount(count) bind(c, name="cuDeviceGetCount")
            import
            integer(c_int) :: count
        end function
        integer(c_int) function cuDevicePrimaryCtxRetain(context, device) bind(c, name="cuDevicePrimaryCtxRetain")
            import
            type(c_ptr) :: context
            integer(c_int), value :: device
        end function
        integer(c_int) function cuCtxSetCurrent(context) bind(c, name="cuCtxSetCurrent")
            import
            type(c_ptr), value :: context
        end function
        integer(c_int) function cuCtxSynchronize() bind(c, name="cuCtxSynchronize")
            import
        end function
        integer(c_int) function cuMemAlloc(address, bytes) bind(c, name="cuMemAlloc_v2")
            import
            type(c_ptr) :: address
            integer(c_size_t), value :: bytes
        end function
        integer(c_int) function cuMemcpy(to, from, bytes) bind(c, name="cuMemcpy")
            import
            type(c_ptr), value :: to, from
            integer(c_size_t), value :: bytes
        end function
        integer(c_int) function cuMemFree(address) bind(c, name="cuMemFree_v2")
            import
            type(c_ptr), value :: address
        end function
    end interface

    integer, parameter :: n = 100000
    real(c_double), target, save :: on_host(n)
    real(c_double), pointer, contiguous :: on_device(:)
    type(c_ptr) :: context, address
    integer(c_int) :: devices
    integer :: rank, ranks, wrong, i

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)

    call check(cuInit(0), "cuInit")
    call check(cuDeviceGetCount(devices), "cuDeviceGetCount")
    call check(cuDevicePrimaryCtxRetain(context, mod(rank, devices)), "cuDevicePrimaryCtxRetain")
    call check(cuCtxSetCurrent(context), "cuCtxSetCurrent")
    call check(cuMemAlloc(address, c_sizeof(on_host)), "cuMemAlloc")
    call c_f_pointer(address, on_device, [n])

    do i = 1, n
        on_host(i) = i * (rank + 1)
    end do
    call check(cuMemcpy(address, c_loc(on_host), c_sizeof(on_host)), "cuMemcpy")
    call check(cuCtxSynchronize(), "cuCtxSynchronize")
    call MPI_Allreduce(MPI_IN_PLACE, on_device, n, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    call check(cuMemcpy(c_loc(on_host), address, c_sizeof(on_host)), "cuMemcpy")
    call check(cuMemFree(address), "cuMemFree")

    wrong = 0
    do i = 1, n
        if (on_host(i) /= real(i, c_double) * ranks * (ranks + 1) / 2) wrong = wrong + 1
    end do
    call MPI_Allreduce(MPI_IN_PLACE, wrong, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    if (rank == 0) print "(i0, a, i0, 2a)", n, " sums on ", ranks, " ranks: the answer is ", &
        merge("right", "WRONG", wrong == 0)
    call MPI_Finalize()
    if (wrong /= 0) stop 1

contains

    subroutine check(error, name)
        integer(c_int), intent(in) :: error
        character(*), intent(in) :: name
        if (error /= 0) then
            write (error_unit, "(2a, i0)") name, " failed with CUDA error ", error
            call MPI_Abort(MPI_COMM_WORLD, 1)
        end if
    end subroutine

end program
