! The body of the Fortran test, the same for both bindings. The includer declares `request` and `types`.
integer, parameter :: n = 20000
integer :: rank, ranks, error, i, peer, block
integer, allocatable :: counts(:), places(:)
integer, target :: integers(n)
logical, target :: flags(n)
double precision, target :: reals(n), pairs(2, n / 2)
complex(kind(1d0)), target :: numbers(n)
integer, pointer, contiguous :: first(:), second(:)

call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
call c_f_pointer(one, first, [4 * n])
call c_f_pointer(other, second, [4 * n])

numbers = [(cmplx(rank + 1, i, kind(1d0)), i = 1, n)]
call device_copy(one, c_loc(numbers), sizeof(numbers))
call MPI_Allreduce(MPI_IN_PLACE, first, n, MPI_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD, error)
call device_copy(c_loc(numbers), one, sizeof(numbers))
if (any(numbers /= [(cmplx(ranks * (ranks + 1) / 2, ranks * i, kind(1d0)), i = 1, n)])) error stop 'allreduce'

reals = [(rank + i, i = 1, n)]
call device_copy(one, c_loc(reals), sizeof(reals))
call MPI_Reduce(first, second, n, MPI_DOUBLE_PRECISION, MPI_MAX, ranks - 1, MPI_COMM_WORLD, error)
call MPI_Bcast(second, n, MPI_DOUBLE_PRECISION, ranks - 1, MPI_COMM_WORLD, error)
call device_copy(c_loc(reals), other, sizeof(reals))
if (any(reals /= [(ranks - 1 + i, i = 1, n)])) error stop 'reduce and bcast'

flags = [(mod(i, ranks + 1) == rank, i = 1, n)]
call device_copy(one, c_loc(flags), sizeof(flags))
call MPI_Iallreduce(first, second, n, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, request, error)
call MPI_Wait(request, MPI_STATUS_IGNORE, error)
call device_copy(c_loc(flags), other, sizeof(flags))
if (any(flags .neqv. [(mod(i, ranks + 1) /= ranks, i = 1, n)])) error stop 'iallreduce'

pairs(1, :) = [(mod(rank + i, ranks), i = 1, n / 2)]
pairs(2, :) = rank
call device_copy(one, c_loc(pairs), sizeof(pairs))
call MPI_Allreduce(MPI_IN_PLACE, first, n / 2, MPI_2DOUBLE_PRECISION, MPI_MINLOC, MPI_COMM_WORLD, error)
call device_copy(c_loc(pairs), one, sizeof(pairs))
if (any(pairs(1, :) /= 0) .or. any(pairs(2, :) /= [(modulo(-i, ranks), i = 1, n / 2)])) error stop 'minloc'

! Open MPI 4.1 frees its C copy of the array of types as soon as this call returns.
block = n / ranks
counts = [(block, peer = 1, ranks)]
places = [(4 * block * peer, peer = 0, ranks - 1)]
types = [(MPI_INTEGER, peer = 1, ranks)]
integers = [(rank * n + i, i = 1, n)]
call device_copy(one, c_loc(integers), sizeof(integers))
call MPI_Ialltoallw(first, counts, places, types, second, counts, places, types, MPI_COMM_WORLD, request, error)
call MPI_Wait(request, MPI_STATUS_IGNORE, error)
call device_copy(c_loc(integers), other, sizeof(integers))
if (any(integers(:block * ranks) /= [((peer * n + rank * block + i, i = 1, block), peer = 0, ranks - 1)])) &
    error stop 'ialltoallw'

integers = [(rank * n + i, i = 1, n)]
call device_copy(one, c_loc(integers), sizeof(integers))
block = 0
call MPI_Pack(first, n, MPI_INTEGER, second, 4 * n, block, MPI_COMM_WORLD, error)
block = 4
call MPI_Unpack(second, 4 * n, block, first, n - 1, MPI_INTEGER, MPI_COMM_WORLD, error)
call device_copy(c_loc(integers), one, sizeof(integers))
if (any(integers(:n - 1) /= [(rank * n + i, i = 2, n)])) error stop 'pack and unpack'

peer = modulo(rank - 1, ranks)
call MPI_Sendrecv_replace(second, n, MPI_INTEGER, mod(rank + 1, ranks), 0, peer, 0, MPI_COMM_WORLD, &
                          MPI_STATUS_IGNORE, error)
call device_copy(c_loc(integers), other, sizeof(integers))
if (any(integers /= [(peer * n + i, i = 1, n)])) error stop 'sendrecv_replace'
