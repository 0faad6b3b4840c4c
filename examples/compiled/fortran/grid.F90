! A periodic square of n x n points, of which each rank has m columns: PROGRAM [SIDE [STEPS]].
#ifndef REAL_KIND
#define REAL_KIND 8
#endif
module grid
  use iso_c_binding
  implicit none
  integer, parameter :: wp = REAL_KIND
  integer(c_int), bind(c) :: rank, ranks
  integer :: n, m, steps

  interface
    subroutine start_ranks() bind(c)
    end subroutine
    subroutine pass_on(sent, received, bytes, step) bind(c)
      type(*) :: sent(*), received(*)
      integer, value :: bytes, step
    end subroutine
    subroutine end_ranks() bind(c)
    end subroutine
  end interface

contains

  subroutine start()
    call start_ranks()
    n = argument(1, 32)
    steps = argument(2, 50)
    m = n / ranks
  end subroutine

  integer function argument(number, default)
    integer, intent(in) :: number, default
    character(20) :: text
    argument = default
    call get_command_argument(number, text)
    if (text /= "") read (text, *) argument
  end function

  subroutine exchange(a)
    real(wp), intent(inout) :: a(0:n + 1, 0:m + 1)
    integer :: j
    call pass_on(a(:, 1), a(:, m + 1), (n + 2) * storage_size(a) / 8, -1)
    call pass_on(a(:, m), a(:, 0), (n + 2) * storage_size(a) / 8, 1)
    do j = 0, m + 1
      a(0, j) = a(n, j)
      a(n + 1, j) = a(1, j)
    end do
  end subroutine

  subroutine show(name, a)
    character(*), intent(in) :: name
    real(wp), intent(in) :: a(0:n + 1, 0:m + 1)
    integer :: j
    do j = 1, m
      if (mod(rank * m + j, n / 8) == 0) print '(a, i5, es26.17)', name, rank * m + j, dble(a(n / 3, j))
    end do
  end subroutine
end module
