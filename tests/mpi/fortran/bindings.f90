! Collectives on device memory from Fortran, with Fortran's types, through `use mpi` and `use mpi_f08`.
program bindings
    use, intrinsic :: iso_c_binding
    implicit none

    interface
        type(c_ptr) function device_allocate(bytes) bind(c)
            import
            integer(c_size_t), value :: bytes
        end function

        subroutine device_copy(to, from, bytes) bind(c)
            import
            type(c_ptr), value :: to, from
            integer(c_size_t), value :: bytes
        end subroutine
    end interface

    type(c_ptr) :: one, other

    call run()

contains

    subroutine run()
        use mpi_f08
        call MPI_Init()
        one = device_allocate(2_c_size_t**20)
        other = device_allocate(2_c_size_t**20)
        call with_mpi()
        call with_mpi_f08()
        call MPI_Finalize()
        print '(a)', 'ok fortran'
    end subroutine

    subroutine with_mpi()
        use mpi
        integer :: request
        integer, allocatable :: types(:)
        include 'calls.inc'
    end subroutine

    subroutine with_mpi_f08()
        use mpi_f08
        type(MPI_Request) :: request
        type(MPI_Datatype), allocatable :: types(:)
        include 'calls.inc'
    end subroutine

end program
